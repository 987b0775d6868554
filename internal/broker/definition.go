package broker

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/log"
	"github.com/sluicemq/sluice/internal/topic"
	"github.com/sluicemq/sluice/internal/wire"
)

// kind is a kind of sink. Each kind has its own names.
type kind uint8

const (
	logKind kind = iota
	kinds
)

func (k kind) String() string { return [...]string{logKind: "log"}[k] }

// sinkName identifies a sink to users.
type sinkName struct {
	kind kind
	name string
}

func (n sinkName) String() string { return fmt.Sprintf("%v %q", n.kind, n.name) }

func (n sinkName) missing() error { return log.Missing(n.name) }

// ownTopic returns the topic that the sink attracts whatever its patterns say.
func (n sinkName) ownTopic() string { return n.name }

// definition is a sink's settings, as the journal and the state hold them in JSON. It is never
// changed in place.
type definition struct {
	ID    uint64          `json:"id"` // never used again
	Epoch uint64          `json:"epoch"`
	Log   *wire.LogConfig `json:"log,omitempty"`
}

// basics are the settings that every kind has.
type basics struct {
	sinkName
	patterns []string
	memory   bool
}

func (d *definition) basics() basics {
	return basics{sinkName{logKind, d.Log.Name}, d.Log.Patterns, d.Log.Memory}
}

func (d *definition) encode() []byte {
	encoded, err := json.Marshal(d)
	if err != nil {
		panic(err)
	}
	return encoded
}

func decodeDefinition(encoded []byte) (*definition, error) {
	d := &definition{}
	if err := json.Unmarshal(encoded, d); err != nil || d.Log == nil {
		return nil, fmt.Errorf("a sink's definition is of a kind that this Sluice does not know: %.200q", encoded)
	}
	return d, nil
}

func (d *definition) check() error {
	b := d.basics()
	if err := topic.CheckName(b.kind.String()+" name", b.name); err != nil {
		return err
	}
	if len(b.patterns) > limit.Patterns {
		return wire.Errorf(wire.Limit, "%v has %d patterns; the limit is %d", b.sinkName, len(b.patterns), limit.Patterns)
	}
	for _, pattern := range b.patterns {
		pattern = strings.TrimPrefix(pattern, "!")
		if err := topic.CheckName("pattern", pattern); err != nil {
			return err
		}
	}
	return log.CheckConfig(d.Log)
}
