package analyst

import (
	"errors"
	"regexp"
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

// inPlace returns the query on the line that it has in the script.
func (s Script) inPlace() string { return strings.Repeat("\n", strings.Count(s.setup, "\n")) + s.query }

// mentions errs towards yes: the word anywhere in the text counts.
func mentions(text, word string) bool {
	return regexp.MustCompile(`(?i)\b` + word + `\b`).MatchString(text)
}

// hasSetup reports whether there is a statement before the query.
func (s Script) hasSetup() bool {
	_, err := Parse(s.setup)
	return err == nil
}
