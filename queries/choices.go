package queries

// PolicyChoice is a policy as a form offers it.
type PolicyChoice struct {
	Policy  Policy
	Summary string
}

// IncrementalPolicies lists the policies under which a refresh reads only part of the source.
func IncrementalPolicies() []PolicyChoice {
	return []PolicyChoice{{Merge, "upsert by key"}, {ReplaceWindow, "delete too"}, {Append, "add once"}}
}

// NonIncrementalPolicy is the policy under which every refresh runs the backfill SQL.
func NonIncrementalPolicy() Policy { return Full }
