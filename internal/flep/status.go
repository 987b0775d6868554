package flep

func statusCommands() []command { return nil }
