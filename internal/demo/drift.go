package demo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/display"
	"tideline/internal/fault"
)

// tooShort is the example whose lookback misses some rows.
const tooShort = "daily_payments"

// mendDrift shows what the lookback missed, what it should be, and the repair.
func (r *replay) mendDrift(ctx context.Context) error {
	r.heading("When the lookback is too short: " + tooShort + " misses bank transfers, which arrive weekly")
	found, err := r.audit(ctx, api.RunRequest{Kind: "verify"})
	if err != nil {
		return err
	}
	advice, err := r.service.Advice(admin, tooShort, 1)
	if err != nil {
		return err
	}
	if found.Drift.Rows() == 0 || advice.Recommended == nil {
		return fault.New(fault.Internal, "the audit of %s gave no drift or no advice, though its lookback is too short", tooShort)
	}
	r.auditStep(found, "drift: "+driftText(found.Drift))
	r.step("advice", fmt.Sprintf("set the lookback to %s, which catches %s of the changes seen; %s catches %s",
		*advice.Recommended, caught(advice, *advice.Recommended), advice.Current, caught(advice, advice.Current)))

	// Only the days that drifted are read again.
	days := found.Drift.Periods
	byDay := func(a, b api.Change) int { return a.Period.Compare(b.Period) }
	request := api.RunRequest{
		Kind:  "repair",
		Start: slices.MinFunc(days, byDay).Period.Format(time.RFC3339),
		End:   slices.MaxFunc(days, byDay).Period.AddDate(0, 0, 1).Format(time.RFC3339),
	}
	repaired, err := r.audit(ctx, request)
	if err != nil {
		return err
	}
	r.auditStep(repaired, fmt.Sprintf("%d rows mended", repaired.Rows.Inserted+repaired.Rows.Updated+repaired.Rows.Deleted))

	request.Kind = "verify"
	checked, err := r.audit(ctx, request)
	if err != nil {
		return err
	}
	if checked.Drift.Rows() > 0 {
		return fault.New(fault.Internal, "%s still has drift after its repair: %s", tooShort, driftText(checked.Drift))
	}
	r.auditStep(checked, "no drift")
	return nil
}

func (r *replay) audit(ctx context.Context, request api.RunRequest) (api.Run, error) {
	request.AsOf = r.now.Format(time.RFC3339)
	run, err := r.service.StartRun(admin, tooShort, request)
	if err != nil {
		return run, err
	}
	return r.await(ctx, run)
}

func driftText(d *api.Drift) string {
	return fmt.Sprintf("%d rows missing, %d changed, %d extra", d.Missing, d.Changed, d.Extra)
}

func caught(advice costing.Advice, lookback string) string {
	for _, c := range advice.Candidates {
		if c.Lookback == lookback {
			return display.Percent(c.Caught)
		}
	}
	return display.None
}
