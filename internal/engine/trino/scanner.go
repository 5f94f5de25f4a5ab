package trino

import (
	"bytes"
	"encoding/json"
)

// scanner walks JSON in place. encoding/json would allocate for every value and
// take several times as long as all the rest of a backfill.
//
// On malformed text it sets broken, and from then on finds nothing more.
type scanner struct {
	text   []byte
	at     int
	broken bool
}

func (s *scanner) fail() { s.broken, s.at = true, len(s.text) }

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if b := s.text[s.at]; b > ' ' {
			return b
		}
	}
	return 0
}

func (s *scanner) take(b byte) bool {
	if s.peek() != b {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(b byte) {
	if !s.take(b) {
		s.fail()
	}
}

// enter opens an array or an object, and reports whether it has a first member.
func (s *scanner) enter(opening, closing byte) bool {
	s.expect(opening)
	return !s.broken && !s.take(closing)
}

// more reports whether another member follows, and otherwise takes the closing bracket.
func (s *scanner) more(closing byte) bool {
	if s.take(',') {
		return true
	}
	s.expect(closing)
	return false
}

// null takes a null if one is next.
func (s *scanner) null() bool {
	if s.peek() != 'n' {
		return false
	}
	if string(s.scalar()) != "null" {
		s.fail()
	}
	return true
}

// scalar returns a string's content, or any other value's JSON.
func (s *scanner) scalar() []byte {
	quoted := s.peek() == '"'
	from := s.at
	if s.skip(); s.broken {
		return nil
	}
	raw := s.text[from:s.at]
	if !quoted {
		return raw
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		s.fail()
	}
	return []byte(text)
}

// skip passes one value.
func (s *scanner) skip() {
	switch s.peek() {
	case '"':
		s.skipString()
	case '[', '{':
		s.skipNested()
	default:
		from := s.at
		for s.at < len(s.text) && !endsLiteral(s.text[s.at]) {
			s.at++
		}
		if s.at == from {
			s.fail()
		}
	}
}

func endsLiteral(b byte) bool { return b == ',' || b == ']' || b == '}' || b <= ' ' }

func (s *scanner) skipString() {
	for s.at++; ; {
		quote := bytes.IndexByte(s.text[s.at:], '"')
		if quote < 0 {
			s.fail()
			return
		}
		s.at += quote + 1
		slashes := 0
		for s.text[s.at-2-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return
		}
	}
}

func (s *scanner) skipNested() {
	for depth := 0; s.at < len(s.text); {
		switch s.text[s.at] {
		case '"':
			s.skipString()
			continue
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		s.at++
		if depth == 0 {
			return
		}
	}
	s.fail()
}
