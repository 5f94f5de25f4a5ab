package queries

// CompileSQL compiles only the backfill SQL and the fields that decide which rows
// it gives, so that a definition which is still being written can be previewed.
// Fields that bound the rows in time are left out while they are not valid.
func CompileSQL(d Definition) (*Spec, error) {
	bare := Definition{
		Name: "preview", Policy: string(Full), Source: d.Source, BackfillSQL: d.BackfillSQL, Vars: d.Vars,
		Timezone: d.Timezone, Grain: d.Grain, PeriodStart: d.PeriodStart, Binary: d.Binary,
	}
	bounded := bare
	bounded.Start, bounded.TimeColumn, bounded.TimeFormat, bounded.Lookahead = d.Start, d.TimeColumn, d.TimeFormat, d.Lookahead
	if spec, err := Compile(bounded); err == nil {
		return spec, nil
	}
	return Compile(bare)
}
