package inspect

import "github.com/auditlake/auditlake/schema"

// remedies holds our text for each of OpenClaw's remediation codes.
var remedies = map[string]string{
	"verify_execution_id":         "No retained context has this execution id. Check it for typing errors; a missing record does not show that nothing ran.",
	"verify_run_id":               "No retained record has this run id. Check it for typing errors; a missing record does not show that nothing ran.",
	"inspect_state_integrity":     "The gateway held this record in an invalid state. Check the gateway's database for damage.",
	"select_execution_id":         "Several executions share this run id. Inspect one of the candidates by its execution id.",
	"record_new_identity_context": "This run has no retained identity. Switch on execution identity in the gateway so that later runs get one.",

	"no_identity_enforcement_claimed": "Admission says who the run is attributed to. Do not read it as a check of their rights.",

	"review_and_request_again":       "A reviewer said no. Change the action, or agree it with them, before asking again.",
	"restore_approval_route":         "The request reached no reviewer. Connect a client or channel that takes approvals, then ask again.",
	"submit_supported_decision":      "The answer was none of those on offer. Ask again, and choose one of the listed answers.",
	"request_approval_again":         "The request ended without an answer. Ask again if the action is still wanted.",
	"request_after_restart":          "A restart of the gateway withdrew the request. Ask again once it is running.",
	"start_new_run":                  "The run was stopped while it waited for an answer. Start another if the action is still wanted.",
	"inspect_approval_record":        "The approval could not be checked. Look at it in the gateway.",
	"inspect_exact_approval_binding": "The approval has this run id but is not tied to this execution. Look at the run's other executions before relying on it.",

	"inspect_delivery_progress":  "The message was waiting to be sent. A later step says whether it went out.",
	"inspect_delivery_result":    "The message was handed to the platform. A later step says whether it arrived.",
	"revise_suppressed_message":  "Nothing was sent. Look at the hook or the empty payload that the reason names.",
	"inspect_delivery_failure":   "Sending failed, perhaps after part of the message went out. Look at the channel before sending again.",
	"reconcile_delivery_outcome": "The gateway cannot tell whether the message arrived. Look on the platform, since sending again may double it.",

	"inspect_owner_execution_binding": "This job does not match the execution or has an unlisted status. Look at its record in the gateway.",
}

func remediation(code string) []schema.Remediation {
	if code == "" {
		return nil
	}
	return []schema.Remediation{{Code: code, Text: remedies[code]}}
}
