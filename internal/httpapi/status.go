package httpapi

func statusRoutes() []route { return nil }
