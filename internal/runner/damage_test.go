package runner

import (
	"slices"
	"testing"

	"tideline/cache"
	"tideline/internal/catalog"
	"tideline/internal/fault"
	"tideline/internal/plan"
)

func TestAFailedReadIsNotTakenForDamage(t *testing.T) {
	store, err := cache.Open(t.TempDir(), cache.Options{})
	if err != nil {
		t.Fatal(err)
	}
	rec := &catalog.Record{
		Declared:  catalog.Declared{Table: 1},
		Published: catalog.Published{Version: 2, Snapshots: []catalog.Snapshot{{ID: 7, Version: 1}}},
	}
	if found, err := detectCorruption(t.Context(), store, rec, plan.Rebuild); err != nil || !found.rows || !slices.Equal(found.snapshots, []uint64{7}) {
		t.Errorf("versions that are missing give %+v, %v", found, err)
	}
	if err := store.Close(); err != nil { // so that reads fail, with the bytes intact
		t.Fatal(err)
	}
	rec.Table = 2
	if found, err := detectCorruption(t.Context(), store, rec, plan.Rebuild); !fault.Is(err, fault.StorageError) || found.rows || found.snapshots != nil {
		t.Errorf("a read that fails gives %+v, %v", found, err)
	}
}
