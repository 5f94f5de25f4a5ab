package console

import (
	"encoding/json"
	"strings"

	"tideline/internal/api"
)

func runPath(id string) string { return "/console/runs/" + id }

type runsView struct {
	Runs  []api.Run
	Next  string
	Paged bool
}

func (v *visit) runs() error {
	return v.renderTab("runs", func(a *apiView) (any, error) {
		const perPage = 25
		cursor := v.r.URL.Query().Get("cursor")
		runs, next, err := v.service.ListRuns(v.caller, a.Name, api.Page{Limit: perPage, Cursor: cursor})
		return runsView{Runs: runs, Next: next, Paged: cursor != ""}, err
	})
}

// controlRuns starts, cancels, pauses and resumes.
func (v *visit) controlRuns() error {
	name := v.name()
	switch action := v.typed("action"); action {
	case "refresh", "rebuild", "verify", "repair":
		run, err := v.service.StartRun(v.caller, name, api.RunRequest{
			Kind: action, Start: strings.TrimSpace(v.typed("start")), End: strings.TrimSpace(v.typed("end")), Force: v.typed("force") != "",
		})
		if err != nil {
			return err
		}
		return v.redirect(runPath(run.ID))
	case "cancel":
		run, err := v.service.Cancel(v.r.Context(), v.caller, v.typed("run"))
		if err != nil {
			return err
		}
		return v.redirect(runPath(run.ID))
	case "pause", "resume":
		if _, err := v.service.SetPaused(v.caller, name, action == "pause"); err != nil {
			return err
		}
		return v.done(apiPath(name)+"/runs", "Scheduled runs are "+action+"d.")
	}
	return errNoAction
}

func (v *visit) run() error {
	run, err := v.service.GetRun(v.caller, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	api, err := v.service.Get(v.caller, run.API)
	if err != nil {
		return err
	}
	if !run.Status.Ended() {
		api.ActiveRun = &run // even if it has ended since, so that the page reloads
	}
	return v.render("run", page{Title: run.API + " · Run " + run.ID, API: v.view(api), Tab: "runs", Body: &run})
}

// progress is what the script asks for while a run is going.
func (v *visit) progress() error {
	run, err := v.service.GetRun(v.caller, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(v.w).Encode(struct { // fails only if the browser has gone
		Text  string `json:"text"`
		Ended bool   `json:"ended"`
	}{progressText(run), run.Status.Ended()})
	return nil
}
