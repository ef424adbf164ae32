package commands

import "strings"

// Arg describes one argument, in the terms of COMMAND DOCS.
type Arg struct {
	Name string
	// Type is string, integer, double, key, pure-token for a Token alone, or block for the arguments in Args.
	Type string
	// Token is the keyword that comes first, if any.
	Token              string
	Optional, Repeated bool
	// Secret arguments stay out of logs.
	Secret bool
	Args   []Arg
}

func text(name string) Arg    { return Arg{Name: name, Type: "string"} }
func integer(name string) Arg { return Arg{Name: name, Type: "integer"} }
func double(name string) Arg  { return Arg{Name: name, Type: "double"} }

func block(name string, args ...Arg) Arg { return Arg{Name: name, Type: "block", Args: args} }

func (a Arg) optional() Arg { a.Optional = true; return a }
func (a Arg) repeated() Arg { a.Repeated = true; return a }

func (a Arg) after(token string) Arg { a.Token = token; return a }

// option is a keyword and a value, which may be left out.
func option(token string, value Arg) Arg { return value.after(token).optional() }

// flag is a keyword without a value, which may be left out.
func flag(token string) Arg {
	return Arg{Name: strings.ToLower(token), Type: pureToken}.after(token).optional()
}

const pureToken = "pure-token"

var requestID = option("ID", text("request-id"))

// countWords returns the least and most words that args take; most is -1 where
// options follow, so that their mistakes get a better error than a count.
func countWords(args []Arg) (least, most int) {
	open := false
	for _, arg := range args {
		words := 1
		if arg.Args != nil {
			words = len(arg.Args)
		}
		open = open || arg.Repeated || arg.Token != ""
		most += words
		if !arg.Optional && arg.Token == "" {
			least += words
		}
	}
	if open {
		return least, -1
	}
	return least, most
}

func syntax(args []Arg) string {
	parts := make([]string, len(args))
	for i, arg := range args {
		part := arg.Name
		if arg.Args != nil {
			part = syntax(arg.Args)
		} else if arg.Type == pureToken {
			part = ""
		}
		part = strings.TrimSpace(arg.Token + " " + part)
		switch {
		case arg.Repeated && arg.Optional:
			part = "[" + part + "]..."
		case arg.Repeated:
			part += " [" + part + "]..."
		case arg.Optional:
			part = "[" + part + "]"
		}
		parts[i] = part
	}
	return strings.Join(parts, " ")
}
