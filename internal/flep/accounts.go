package flep

func accountCommands() []command { return nil }
