package queries

import (
	"encoding/json"
	"regexp"

	"tideline/internal/fault"
	"tideline/internal/sqltext"
)

var shellVariable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:?[-=?][^}]*)?\}`)

// shellVariableWarnings finds ${NAME}, which other tools fill in from the
// environment and Tideline takes as it is. SQL comments are not searched.
func (d Definition) shellVariableWarnings() (warnings []fault.Warning) {
	vars, _ := json.Marshal(d.Vars) // they hold only what JSON can
	for _, field := range []aspect{
		{"source", d.Source}, {"vars", string(vars)},
		{"backfill_sql", d.BackfillSQL}, {"incremental_sql", d.IncrementalSQL}, {"probe_sql", d.ProbeSQL},
	} {
		for _, at := range shellVariable.FindAllStringSubmatchIndex(field.value, 20) {
			if field.field == "vars" || !sqltext.InComment(field.value, at[0]) {
				name := field.value[at[2]:at[3]]
				warnings = append(warnings, fault.Warn("shell_variable",
					"%s has ${%s}, which is sent as it is: Tideline reads no environment variables. "+
						"Declare %s under vars, write {{ .Vars.%s }} in the SQL, and set it with --var %s=VALUE.", field.field, name, name, name, name))
				break
			}
		}
	}
	return warnings
}
