package access

import (
	"strings"

	"github.com/sluicemq/sluice/internal/topic"
	"github.com/sluicemq/sluice/internal/wire"
)

// Covers reports whether every topic that matches inner also matches outer.
func Covers(outer, inner string) bool {
	if topic.Reserved(outer) || topic.Reserved(inner) {
		return outer == inner
	}
	for outer != ">" {
		if inner == ">" {
			return false
		}
		outerLevel, outerRest, outerMore := strings.Cut(outer, "/")
		innerLevel, innerRest, innerMore := strings.Cut(inner, "/")
		if outerMore != innerMore || !coversLevel(outerLevel, innerLevel) {
			return false
		}
		if !outerMore {
			break
		}
		outer, inner = outerRest, innerRest
	}
	return true
}

func coversLevel(outer, inner string) bool {
	if prefix, wild := strings.CutSuffix(outer, "*"); wild {
		return strings.HasPrefix(strings.TrimSuffix(inner, "*"), prefix)
	}
	return outer == inner
}

// Patterns are what one right reaches. The zero value reaches nothing.
type Patterns struct {
	list []string
	// Each pattern is also in one of these, so that the usual ones match by a comparison.
	prefixes, literals, others []string
}

func (p *Patterns) add(pattern string) {
	p.list = append(p.list, pattern)
	switch {
	case strings.Contains(pattern, "*"):
		p.others = append(p.others, pattern)
	case pattern == ">" || strings.HasSuffix(pattern, "/>"):
		p.prefixes = append(p.prefixes, pattern[:len(pattern)-1])
	default:
		p.literals = append(p.literals, pattern)
	}
}

// List lends the patterns.
func (p *Patterns) List() []string { return p.list }

// Cover reports whether one of the patterns covers pattern.
func (p *Patterns) Cover(pattern string) bool {
	for _, outer := range p.list {
		if Covers(outer, pattern) {
			return true
		}
	}
	return false
}

// Match reports whether one of the patterns matches a topic or name that is not reserved.
func Match[T wire.Text](p *Patterns, name T) bool {
	for _, prefix := range p.prefixes {
		if len(name) >= len(prefix) && string(name[:len(prefix)]) == prefix {
			return true
		}
	}
	for _, literal := range p.literals {
		if string(name) == literal {
			return true
		}
	}
	for _, pattern := range p.others {
		if topic.Match(pattern, name) {
			return true
		}
	}
	return false
}
