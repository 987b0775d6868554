package flep

import (
	"slices"

	"github.com/sluicemq/sluice/internal/limit"
	"github.com/sluicemq/sluice/internal/wire"
)

const logSettings = "[PATTERN pattern]... [MAXAGE duration] [MAXBYTES size] [MAXCOUNT n] [MEMORY] [JSON object]"

func logCommands() []command {
	return []command{
		{"LOG.CREATE", "log " + logSettings, "make a log", 0, (*connection).createLog},
		{"LOG.UPDATE", "log " + logSettings, "change the settings that are given", 0, (*connection).updateLog},
		{"LOG.INFO", "log", "describe a log, in JSON", 0, (*connection).logInfo},
		{"LOG.LIST", "[AFTER log] [COUNT n]", "describe logs in the order of their names, in JSON", 0, (*connection).listLogs},
		{"LOG.PURGE", "log [BEFORE offset]", "remove a log's messages", 0, (*connection).purgeLog},
		{"LOG.DELETE", "log", "remove a log", 0, (*connection).deleteLog},
		{"LOG.SAVE", "log position offset", "remember under a name the next offset to read", 0, (*connection).savePosition},
		{"LOG.FORGET", "log position", "remove a saved position", 0, (*connection).forgetPosition},
	}
}

// readLogSettings sets in config what args give, and leaves the rest.
func readLogSettings(args arguments, config *wire.LogConfig) error {
	name := config.Name
	var patterns []string
	for args.more() {
		switch string(args.keyword()) {
		case "PATTERN":
			patterns = append(patterns, args.name("the pattern"))
			config.Patterns = patterns
		case "MAXAGE":
			config.MaxAgeMs = wire.Milliseconds(args.duration("the age"))
		case "MAXBYTES":
			config.MaxBytes = args.size("the size")
		case "MAXCOUNT":
			config.MaxCount = args.number("the count", 0, anyNumber)
		case "MEMORY":
			config.Memory = true
		case "JSON":
			config.Patterns = slices.Clone(config.Patterns) // decoding writes over the old array
			args.json("the object", config)
		default:
			args.unknownKeyword()
		}
	}
	if config.Name != name && config.Name != "" {
		args.fail(wire.Errorf(wire.Invalid, "the JSON names the log %s, but the command %q", quoted([]byte(config.Name)), name))
	}
	config.Name = name
	return args.end()
}

func (c *connection) createLog(args *arguments) error {
	config := wire.LogConfig{Name: args.name("the log")}
	if err := readLogSettings(*args, &config); err != nil {
		return err
	}
	return c.okUnless(c.broker.CreateLog(config))
}

func (c *connection) updateLog(args *arguments) error {
	name := args.name("the log")
	if !args.more() {
		args.misused("no setting is given")
	}
	// A trial keeps wrong arguments out of the broker's lock.
	if err := readLogSettings(*args, &wire.LogConfig{Name: name}); err != nil {
		return err
	}
	return c.okUnless(c.broker.UpdateLog(name, func(config *wire.LogConfig) error {
		return readLogSettings(*args, config)
	}))
}

func (c *connection) logInfo(args *arguments) error {
	name := args.name("the log")
	if err := args.end(); err != nil {
		return err
	}
	info, err := c.broker.LogInfo(name)
	if err != nil {
		return err
	}
	return c.answerJSON(info)
}

func (c *connection) listLogs(args *arguments) error {
	after, count := "", int64(limit.ListPage)
	for args.more() {
		switch string(args.keyword()) {
		case "AFTER":
			after = args.name("the log")
		case "COUNT":
			count = args.number("the count", 1, limit.ListPage)
		default:
			args.unknownKeyword()
		}
	}
	if err := args.end(); err != nil {
		return err
	}
	logs, err := c.broker.Logs(after, int(count))
	if err != nil {
		return err
	}
	return c.answerJSON(append([]wire.LogInfo{}, logs...)) // [] and not null
}

func (c *connection) purgeLog(args *arguments) error {
	name, before := args.name("the log"), int64(anyNumber)
	if args.more() {
		if string(args.keyword()) != "BEFORE" {
			args.unknownKeyword()
		}
		before = args.number("the offset", 0, anyNumber)
	}
	if err := args.end(); err != nil {
		return err
	}
	return c.okUnless(c.broker.PurgeLog(name, before))
}

func (c *connection) deleteLog(args *arguments) error {
	name := args.name("the log")
	if err := args.end(); err != nil {
		return err
	}
	return c.okUnless(c.broker.DeleteLog(name))
}

func (c *connection) savePosition(args *arguments) error {
	log, position, offset := args.name("the log"), args.name("the position"), args.number("the offset", 0, anyNumber)
	if err := args.end(); err != nil {
		return err
	}
	return c.okUnless(c.broker.SavePosition(log, position, offset))
}

func (c *connection) forgetPosition(args *arguments) error {
	log, position := args.name("the log"), args.name("the position")
	if err := args.end(); err != nil {
		return err
	}
	return c.okUnless(c.broker.ForgetPosition(log, position))
}
