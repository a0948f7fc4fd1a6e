package analyst

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Script is some SQL statements, of which the last is a query.
type Script struct{ setup, query string }

// token knows just enough of SQL to tell a semicolon that ends a statement from one in a comment, a string or a name.
var token = regexp.MustCompile(`(?s)--[^\r\n]*|/\*.*?\*/|[eE]'(?:\\.|''|[^'\\])*'|'[^']*'|"[^"]*"|\$\$.*?\$\$|\w+|\S`)

// Parse finds the last statement.
func Parse(text string) (script Script, err error) {
	if strings.ContainsRune(text, 0) {
		return script, errors.New("the query holds a NUL character: save it as UTF-8")
	}
	start, end, ended := 0, 0, true
	for _, span := range token.FindAllStringIndex(text, -1) {
		switch word := text[span[0]:span[1]]; {
		case strings.HasPrefix(word, "--"), strings.HasPrefix(word, "/*"):
		case word == ";":
			ended = true
		case ended:
			start, end, ended = span[0], span[1], false
		default:
			end = span[1]
		}
	}
	if end == 0 {
		return script, errors.New("the query is empty")
	}
	return Script{text[:start], text[start:end]}, nil
}

var viewName = regexp.MustCompile(`(?i)\b(?:` + strings.Join(Views, "|") + `)\b`)

// mayRead errs towards yes: a view's name anywhere in the text counts.
func (s Script) mayRead(view string) bool {
	named := viewName.FindAllString(s.setup+s.query, -1)
	return slices.ContainsFunc(named, func(name string) bool {
		return strings.EqualFold(name, view)
	})
}
