package compat

import (
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"
)

// compareAdditions finds where the list of meant names differs from what is new.
func compareAdditions(released, present api, meant []string) (problems []string) {
	old := released.names()
	added := slices.DeleteFunc(present.names(), func(name string) bool { return slices.Contains(old, name) })
	for _, name := range added {
		if !slices.Contains(meant, name) {
			problems = append(problems, name+" is new, and a release would freeze it: hide it, or list it as meant in compat_test.go")
		}
	}
	for _, name := range meant {
		if !slices.Contains(added, name) {
			problems = append(problems, name+" is listed as meant, but is not new since the latest release")
		}
	}
	return problems
}

// names lists the exported objects, and the exported fields and methods of those that are types.
func (a api) names() (names []string) {
	for name, object := range a {
		names = append(names, name)
		if _, isType := object.(*types.TypeName); !isType {
			continue
		}
		for _, member := range membersOf(object.Type()) {
			if token.IsExported(member) {
				names = append(names, name+"."+member)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func membersOf(t types.Type) (members []string) {
	// A pointer to an interface has no methods.
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			members = append(members, method.Obj().Name())
		}
	}
	if structure, ok := t.Underlying().(*types.Struct); ok {
		for field := range structure.Fields() {
			members = append(members, field.Name())
			if field.Embedded() && !field.Exported() {
				members = append(members, membersOf(field.Type())...)
			}
		}
	}
	return members
}

func TestCompareAdditions(t *testing.T) {
	released := apiOf(t, "type T struct{ A int }")
	for _, tc := range []struct{ name, is, meant, want string }{
		{"hidden names", "type T struct{ A, b int }; func (T) m() {}; func f() {}", "", ""},
		{"function", "type T struct{ A int }; func F() {}", "", "p.F is new"},
		{"field", "type T struct{ A, B int }", "", "p.T.B is new"},
		{"promoted field", "type u struct{ B int }; type T struct{ A int; u }", "", "p.T.B is new"},
		{"method", "type T struct{ A int }; func (*T) M() {}", "", "p.T.M is new"},
		{"method of a meant interface", "type I interface{ M() }", "p.I", "p.I.M is new"},
		{"meant", "type T struct{ A, B int }; const C = 1", "p.C p.T.B", ""},
		{"meant, and gone", "type T struct{ A int }", "p.T.B", "p.T.B is listed"},
		{"meant, and released", "type T struct{ A int }", "p.T.A", "p.T.A is listed"},
	} {
		got := strings.Join(compareAdditions(released, apiOf(t, tc.is), strings.Fields(tc.meant)), "; ")
		if !strings.HasPrefix(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
