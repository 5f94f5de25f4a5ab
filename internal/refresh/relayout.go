package refresh

import (
	"context"
	"slices"

	"tideline/cache"
	"tideline/internal/table"
)

// ExtendColumns gives the columns that hold cached rows and new ones alike: the
// old columns with any new nested fields, and then the new columns.
func ExtendColumns(old, returned []table.Column) []table.Column {
	columns := slices.Clone(old)
	for _, c := range returned {
		if i := table.Find(old, c.Name); i == absent {
			columns = append(columns, c)
		} else {
			columns[i].Type = old[i].Type.WithFieldsOf(c.Type)
		}
	}
	return columns
}

// KeepsKeyOf reports whether rows that are stored under old have the same keys under this shape.
func (s *Shape) KeepsKeyOf(old cache.Layout) bool {
	if !slices.Equal(s.Layout.Key, old.Key) || s.Layout.Columns[0].Name != old.Columns[0].Name {
		return false
	}
	return !slices.ContainsFunc(extended(old.Columns, s.Layout.Columns), func(i int) bool { return slices.Contains(old.Key, i) })
}

// extended lists the columns of old whose nested rows have gained a field in columns.
func extended(old, columns []table.Column) (positions []int) {
	for i, c := range old {
		if _, same := c.Type.Widen(columns[i].Type); !same {
			positions = append(positions, i)
		}
	}
	return positions
}

// FillNewFields rewrites the rows of base with NULL in the nested fields that columns has gained.
func FillNewFields(ctx context.Context, staging *cache.Staging, base *cache.Version, columns []table.Column) error {
	old := base.Layout().Columns
	reshaped := extended(old, columns)
	if len(reshaped) == 0 {
		return nil
	}
	rows := base.Iter(cache.Range{Hidden: true, Bulk: true})
	defer rows.Close()
	values := make([]table.Value, len(old))
	for rows.Next() {
		was := cache.Entry{Row: rows.Row(), Hidden: rows.Hidden()}
		was.Row.Split(values)
		for _, i := range reshaped {
			values[i] = table.Reshape(values[i], old[i].Type, columns[i].Type)
		}
		if err := staging.Put(rows.Key(), cache.Entry{Row: table.RowOf(values...), Hidden: was.Hidden}, &was); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return rows.Err()
}
