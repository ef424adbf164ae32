package compat

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testredis"
)

const module = "github.com/atomgate/atomgate/"

var publicPackages = []string{module + "config", module + "commands", module + "scripts", module + "proxy"}

func (v versions) goNames(t *testing.T) {
	released, present := loadAPI(t, v.released), loadAPI(t, v.present)
	problems := compareAPI(released, present)
	if v.latest {
		problems = append(problems, compareAdditions(released, present, meant)...)
	}
	for _, problem := range problems {
		t.Error(problem)
	}
}

// api holds the exported objects of packages, by names such as config.Load.
type api map[string]types.Object

func (a api) add(pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) {
			a[pkg.Name()+"."+name] = pkg.Scope().Lookup(name)
		}
	}
}

// loadAPI reads the compiler's export data, which building the sidecar has left in the cache.
func loadAPI(t *testing.T, build launch.Build) api {
	t.Helper()
	listing, err := build.Go("list", append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, publicPackages...)...)
	testredis.Must(t, err)
	files := make(map[string]string)
	for line := range strings.SplitSeq(listing, "\n") {
		path, file, _ := strings.Cut(line, " ")
		files[path] = file
	}
	exports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	loaded := api{}
	for _, path := range publicPackages {
		pkg, err := exports.Import(path)
		testredis.Must(t, err)
		loaded.add(pkg)
	}
	return loaded
}

// comparison finds what a program written against one api would miss in another. Unlike
// golang.org/x/exp/apidiff, it lets an internal type be renamed and a public one move behind an alias.
type comparison struct {
	// heirs maps each released type to what its name now means, be that an alias.
	heirs    map[*types.Named]types.Type
	problems []string
}

func compareAPI(released, present api) []string {
	c := comparison{heirs: make(map[*types.Named]types.Type)}
	for name, object := range released {
		_, isType := object.(*types.TypeName)
		named, isNamed := types.Unalias(object.Type()).(*types.Named)
		if isType && isNamed && present[name] != nil {
			c.heirs[named] = present[name].Type()
		}
	}
	for name, object := range released {
		c.object(name, object, present[name])
	}
	slices.Sort(c.problems)
	return slices.Compact(c.problems)
}

func (c *comparison) report(name, format string, args ...any) {
	c.problems = append(c.problems, name+" "+fmt.Sprintf(format, args...))
}

func (c *comparison) object(name string, was, is types.Object) {
	if is == nil {
		c.report(name, "is gone")
		return
	}
	if reflect.TypeOf(was) != reflect.TypeOf(is) {
		c.report(name, "was %v, and is %v", was, is)
		return
	}
	switch was := was.(type) {
	case *types.TypeName:
		c.definition(name, was.Type(), is.Type())
	case *types.Const:
		value := is.(*types.Const).Val()
		if c.expectSame(name, was.Type(), is.Type()) && !constant.Compare(was.Val(), token.EQL, value) {
			c.report(name, "was %v, and is %v", was.Val(), value)
		}
	default:
		c.expectSame(name, was.Type(), is.Type())
	}
}

func (c *comparison) definition(name string, was, is types.Type) {
	wasStruct, wasOK := was.Underlying().(*types.Struct)
	isStruct, isOK := is.Underlying().(*types.Struct)
	if wasOK && isOK {
		c.fields(name, wasStruct, isStruct)
	} else {
		c.expectSame(name, was.Underlying(), is.Underlying())
	}
	if types.Comparable(was) && !types.Comparable(is) {
		c.report(name, "can no longer be compared with == or be a map's key")
	}
	c.methods(name, was, is)
	c.methods(name, types.NewPointer(was), types.NewPointer(is))
}

// fields does not accept a promoted field, which a struct literal cannot set.
func (c *comparison) fields(name string, was, is *types.Struct) {
	present := slices.Collect(is.Fields())
	for i := range was.NumFields() {
		field := was.Field(i)
		if !field.Exported() {
			continue
		}
		member := name + "." + field.Name()
		j := slices.IndexFunc(present, func(other *types.Var) bool { return other.Name() == field.Name() })
		if j < 0 {
			c.report(member, "is gone")
			continue
		}
		c.expectSame(member, field.Type(), present[j].Type())
		// The tags cover the config keys that no shipped file sets.
		wasKey, isKey := yamlKey(was.Tag(i)), yamlKey(is.Tag(j))
		if wasKey != "" && wasKey != isKey {
			c.report(member, "had the YAML key %q, and has %q", wasKey, isKey)
		}
	}
}

func yamlKey(tag string) string {
	key, _, _ := strings.Cut(reflect.StructTag(tag).Get("yaml"), ",")
	return key
}

func (c *comparison) methods(name string, was, is types.Type) {
	present := types.NewMethodSet(is)
	for method := range types.NewMethodSet(was).Methods() {
		if !method.Obj().Exported() {
			continue
		}
		member := name + "." + method.Obj().Name()
		if heir := present.Lookup(nil, method.Obj().Name()); heir != nil {
			c.expectSame(member, method.Type(), heir.Type())
		} else {
			c.report(member, "is gone")
		}
	}
}

func (c *comparison) expectSame(name string, was, is types.Type) bool {
	same := c.same(was, is)
	if !same {
		c.report(name, "had the type %v, and has %v", was, is)
	}
	return same
}

// same is types.Identical across two builds, which share no named type.
func (c *comparison) same(was, is types.Type) bool {
	was, is = types.Unalias(was), types.Unalias(is)
	if reflect.TypeOf(was) != reflect.TypeOf(is) {
		return false
	}
	switch was := was.(type) {
	case *types.Named:
		return c.sameNamed(was, is.(*types.Named))
	case *types.Basic:
		return was.Kind() == is.(*types.Basic).Kind()
	case *types.Pointer:
		return c.same(was.Elem(), is.(*types.Pointer).Elem())
	case *types.Slice:
		return c.same(was.Elem(), is.(*types.Slice).Elem())
	case *types.Map:
		is := is.(*types.Map)
		return c.same(was.Key(), is.Key()) && c.same(was.Elem(), is.Elem())
	case *types.Signature:
		is := is.(*types.Signature)
		return was.Variadic() == is.Variadic() && c.sameTuple(was.Params(), is.Params()) && c.sameTuple(was.Results(), is.Results())
	default:
		return was.String() == is.String()
	}
}

func (c *comparison) sameNamed(was, is *types.Named) bool {
	if heir, public := c.heirs[was]; public {
		return types.Identical(heir, is)
	}
	if !strings.HasPrefix(was.String(), module) {
		return was.String() == is.String()
	}
	// No other module can name an internal type, so its name and members are free to change.
	_, wasStruct := was.Underlying().(*types.Struct)
	_, isStruct := is.Underlying().(*types.Struct)
	return wasStruct && isStruct || c.same(was.Underlying(), is.Underlying())
}

func (c *comparison) sameTuple(was, is *types.Tuple) bool {
	return slices.EqualFunc(slices.Collect(was.Variables()), slices.Collect(is.Variables()), func(a, b *types.Var) bool {
		return c.same(a.Type(), b.Type())
	})
}

func apiOf(t *testing.T, source string) api {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p; "+source, 0)
	testredis.Must(t, err)
	pkg, err := new(types.Config).Check(module+"p", files, []*ast.File{file}, nil)
	testredis.Must(t, err)
	loaded := api{}
	loaded.add(pkg)
	return loaded
}

func TestCompareAPI(t *testing.T) {
	for _, tc := range []struct{ name, was, is, want string }{
		{"additions", "type T struct{ A int }", "type T struct{ B, A int }; func (T) M() {}; const C = 1", ""},
		{"alias", "type T int; const C T = 1; var F func(T) []*T", "type U int; type T = U; const C U = 1; var F func(U) []*T", ""},
		{"parameter's name", "func F(a int) {}", "func F(b int) {}", ""},
		{"hidden type", "type a struct{ X int }; var V a", "type b struct{}; var V b", ""},
		{"wider receiver", "type T int; func (*T) M() {}", "type T int; func (T) M() {}", ""},
		{"removal", "func F() {}", "", "p.F is gone"},
		{"kind", "const C = 1", "var C = 1", "p.C was const"},
		{"value", "const C = 1", "const C = 2", "p.C was 1, and is 2"},
		{"parameter", "func F(int) {}", "func F(int64) {}", "p.F had the type"},
		{"variadic", "func F(...int) {}", "func F([]int) {}", "p.F had the type"},
		{"lookalike", "type T int; var V map[int]T", "type T int; type U int; var V map[int]U", "p.V had the type"},
		{"underlying type", "type T int", "type T string", "p.T had the type"},
		{"interface", "type T interface{ A() }", "type T interface{ A(); B() }", "p.T had the type"},
		{"field", "type T struct{ A int }", "type T struct{ A bool }", "p.T.A had the type"},
		{"added slice", "type T struct{ A int }", "type T struct{ A int; B []int }", "p.T can no longer be compared"},
		{"promoted field", "type T struct{ A int }", "type U struct{ A int }; type T struct{ U }", "p.T.A is gone"},
		{"field behind an alias", "type T struct{ A int }", "type U struct{}; type T = U", "p.T.A is gone"},
		{"YAML key", "type T struct{ A int `yaml:\"a\"` }", "type T struct{ A int `yaml:\"b\"` }", "p.T.A had the YAML key"},
		{"narrower receiver", "type T int; func (T) M() {}", "type T int; func (*T) M() {}", "p.T.M is gone"},
	} {
		got := strings.Join(compareAPI(apiOf(t, tc.was), apiOf(t, tc.is)), "; ")
		if !strings.HasPrefix(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
