package maintenance

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"strings"
)

// zincatiApp is the application id from which Zincati derives its node_uuid.
const zincatiApp = "\xde\x35\x10\x6b\x6e\xc2\x46\x88\xb6\x3a\xfd\xda\xa1\x56\x67\x9b"

// ZincatiID returns the id that Zincati sends to FleetLock by default, or "" if the file
// holds no machine id. It is what `systemd-id128 machine-id --app-specific` prints.
func ZincatiID(machineIDFile string) string {
	text, _ := os.ReadFile(machineIDFile) // most containers have none
	machine, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(machine) != 16 {
		return ""
	}
	mac := hmac.New(sha256.New, machine)
	mac.Write([]byte(zincatiApp))
	id := mac.Sum(nil)[:16]
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // marks it as a UUID of version 4
	return hex.EncodeToString(id)
}
