package httpapi

func jobRoutes() []route { return nil }
