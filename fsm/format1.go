package fsm

// A command of format 1 stores the message of its refusal in the state, where
// the digest covers it. So when such a message is reworded, its first wording
// must be listed here, under the new one.
var format1Wording = map[string]string{
	"there is no dead letter %d":               "nothing is set aside as %d",
	"there is no task %d in the outbox":        "there is no errand %d",
	"message %d is not in the outbox":          "message %d is not owed",
	"run %d already has its outcome":           "run %d has been reported",
	"slot %d of %s is in another phase by now": "slot %d of %s has moved on",
	"%s has asked for a slot again since then": "%s has asked again",
}

// suspendAPITokensInFormat1 returns ops that do what SuspendAPITokens does, except that
// each token loses the time of its creation.
func (v *View) suspendAPITokensInFormat1() (ops []Op) {
	for _, t := range apiTokens.list(v, nil) {
		if !t.Suspended() {
			t.Hash = suspendedPrefix + t.Hash
			ops = append(ops, RevokeAPIToken{Name: t.Name}, CreateAPIToken{Token: t})
		}
	}
	return ops
}
