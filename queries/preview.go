package queries

// CompileSQL compiles only the backfill SQL and the fields that render it, so
// that a definition which is still being written can be previewed.
func CompileSQL(d Definition) (*Spec, error) {
	return Compile(Definition{
		Name: "preview", Policy: string(Full), Source: d.Source, BackfillSQL: d.BackfillSQL, Vars: d.Vars,
		Timezone: d.Timezone, Grain: d.Grain, PeriodStart: d.PeriodStart, Binary: d.Binary,
	})
}
