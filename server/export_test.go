package server

// Params gives the query parameters of each route that leaves checking them to the router.
func Params() map[string][]string {
	params := map[string][]string{}
	for _, r := range new(server).routes() {
		if r.who == tokenHolder {
			params[r.method+" "+pathTemplate(r.path)] = r.params
		}
	}
	return params
}
