package flep

func jobCommands() []command { return nil }
