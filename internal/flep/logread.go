package flep

import (
	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

func logReadCommands() []command {
	return []command{
		{"SUBSCRIBE", "log [offset]", "stream a log's messages from an offset, and then new ones", unqueued, (*connection).subscribe},
		{"LOG.READ", "log [FROM offset | SINCE time | LAST n] [POSITION name] [COUNT n] [WAIT duration]",
			"answer a range of a log's messages", 0, (*connection).readLog},
	}
}

func (c *connection) subscribe(args *arguments) error {
	options := wire.ReadOptions{Log: args.name(theLog), Offset: new(int64), Follow: true}
	if args.more() {
		*options.Offset = args.number("the offset", 0, anyNumber)
	}
	if err := args.end(); err != nil {
		return err
	}
	s := c.style
	format := plainFormat{appendLogGap, func(dst []byte, message *wire.Cursor) []byte {
		return s.appendPayload(dst, message.Payload)
	}}
	return c.openPlainFlow(format, func(wake func()) (broker.Flow, error) {
		source, _, err := c.broker.ReadLog(options, wake)
		return source, err
	})
}

func appendLogGap(dst []byte, at *wire.Cursor) []byte {
	if at.Lost == 0 {
		return wire.AppendError(dst, wire.Errorf(wire.Gone, "the log has begun anew; going on from offset %d", at.First))
	}
	return wire.AppendError(dst, wire.Errorf(wire.Gone,
		"offsets %d to %d were removed; going on from offset %d", at.First-at.Lost, at.First-1, at.First))
}

func (c *connection) readLog(args *arguments) error {
	options := wire.ReadOptions{Log: args.name(theLog)}
	limits := fetchLimits{count: limit.DefaultFetchMessages}
	starts := 0
	for args.more() {
		switch keyword := args.keyword(); string(keyword) {
		case "FROM":
			options.Offset = new(args.number("the offset", 0, anyNumber))
			starts++
		case "SINCE":
			options.Time = args.time("the time")
			starts++
		case "LAST":
			options.Last = new(args.number("the number of last messages", 0, anyNumber))
			starts++
		case "POSITION":
			options.Position = args.name("the position")
		default:
			limits.readOption(keyword, args)
		}
	}
	if starts > 1 {
		args.misused("give only one of FROM, SINCE and LAST")
	}
	if err := args.end(); err != nil {
		return err
	}
	options.Count, options.Follow = limits.count, limits.wait > 0
	f := newFetcher()
	source, start, err := c.broker.ReadLog(options, f.wake)
	if err != nil {
		return err
	}
	f.source, f.stored, f.next = source, true, start.Offset
	c.answerFetch(f, limits, func(error) { f.close() })
	return nil
}
