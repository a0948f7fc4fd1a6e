package ingest

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Most records are plain: as a program prints them on one line, with no array and no escape. The functions here take a third
// of the time of the general ones. They give up on anything else, and on any fault, so they never decide what is valid.

// plainObject returns the length of the object that text starts with, or 0. It looks only for braces.
func plainObject(text []byte) int {
	const longest = 4 << 10
	text, end := text[:min(len(text), longest)], 1
	for depth := 1; depth > 0; end++ {
		stretch, _, closed := bytes.Cut(text[end:], []byte("}"))
		stretch, _, opens := bytes.Cut(stretch, []byte("{"))
		if !closed || bytes.Count(stretch, []byte(`"`))%2 == 1 || opens && (depth == maxDepth || !bytes.HasSuffix(bytes.TrimRight(stretch, " "), []byte(":"))) {
			return 0
		}
		if end, depth = end+len(stretch), depth-1; opens {
			depth += 2
		}
	}
	for _, special := range []byte("\n\\[]") {
		if bytes.IndexByte(text[:end], special) >= 0 {
			return 0
		}
	}
	return end
}

// appendPlainMembers appends the members of the object that text starts with. It returns what follows that, or nil.
func appendPlainMembers(members []member, text []byte, depth int) (_ []member, rest []byte) {
	const deepest = 3
	for rest = text[1:]; depth <= deepest; rest = rest[1:] {
		rest = skipSpace(rest)
		name := plainString(rest)
		if name == 0 || len(rest) == name || rest[name] != ':' {
			break
		}
		m := member{rest[1 : name-1], skipSpace(rest[name+1:])}
		length := plainValue(m.value, depth)
		if m.value, rest = m.value[:length], m.value[length:]; length == 0 || len(rest) == 0 {
			break
		}
		if m.value[0] != 'n' && depth == 0 {
			members = append(members, m)
		}
		if rest[0] == '}' {
			return members, rest[1:]
		} else if rest[0] != ',' {
			break
		}
	}
	return nil, nil
}

func skipSpace(text []byte) []byte {
	if len(text) > 0 && text[0] == ' ' {
		return text[1:]
	}
	return text
}

// plainValue returns the length of the value that text starts with, or 0.
func plainValue(text []byte, depth int) (length int) {
	switch {
	case len(text) == 0:
	case text[0] == '"':
		return plainString(text)
	case text[0] == '{':
		if _, rest := appendPlainMembers(nil, text, depth+1); rest != nil {
			return len(text) - len(rest)
		}
	case '1' <= text[0] && text[0] <= '9':
		for length < len(text) && '0' <= text[length] && text[length] <= '9' {
			length++
		}
	default:
		for _, word := range [...]string{"null", "true", "false", "0"} {
			if len(text) >= len(word) && string(text[:len(word)]) == word {
				return len(word)
			}
		}
	}
	return length
}

// plainString returns the length of the string that text starts with, or 0.
func plainString(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	i := 1
	for ; i+8 <= len(text); i += 8 { // eight bytes at a time, for as long as none is a quote, a backslash or a control character
		const ones, highs = 0x0101010101010101, 0x8080808080808080
		word := binary.LittleEndian.Uint64(text[i:])
		if found := (((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones) | (word - ' '*ones)) &^ word & highs; found != 0 {
			i += bits.TrailingZeros64(found) / 8
			break
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' ' {
		i++
	}
	if i == len(text) || text[i] != '"' {
		return 0
	}
	return i + 1
}
