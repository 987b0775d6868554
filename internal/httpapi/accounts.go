package httpapi

func accountRoutes() []route { return nil }
