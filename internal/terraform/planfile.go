package terraform

import (
	"archive/zip"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// A plan file is a zip archive around a protocol buffer, in both distributions.
// These fields of it are missing from `show -json`.
const planTargets, planExcludes, planBackend, backendType, backendWorkspace = 5, 6, 13, 1, 3

// isPlanFile tells a plan, which may be encrypted or remote, from whatever else
// a workflow leaves in $PLANFILE.
func isPlanFile(file string) bool {
	text := ReadText(file)
	return strings.HasPrefix(text, `{"meta":`) || isRemotePlan(file) || planMessage(file) != nil
}

// workspaceOf returns the workspace that a plan file names, or "".
func workspaceOf(file string) string {
	return string(field(field(planMessage(file), planBackend), backendWorkspace))
}

// backendOf returns the type of the backend that a plan file names, or "".
func backendOf(file string) string {
	return string(field(field(planMessage(file), planBackend), backendType))
}

// hasTargets reports whether a plan file was made with -target or -exclude.
func hasTargets(file string) bool {
	plan := planMessage(file)
	return field(plan, planTargets) != nil || field(plan, planExcludes) != nil
}

// planMessage returns nil if the file is encrypted, or is no plan.
func planMessage(file string) []byte {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return nil
	}
	defer func() { _ = archive.Close() }()
	member, err := archive.Open("tfplan")
	if err != nil {
		return nil
	}
	plan, _ := io.ReadAll(io.LimitReader(member, 256<<20))
	return plan
}

// field returns a string or message within a protocol buffer, or nil.
func field(message []byte, want protowire.Number) []byte {
	for {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if number == want && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			return value
		}
		message = message[length:]
	}
}

// ReadText returns the start of a regular file, trimmed, or "".
func ReadText(path string) string {
	if !isFile(path) {
		return ""
	}
	return strings.TrimSpace(readStart(path, 4<<10))
}
