package bench

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

func BenchmarkStates(b *testing.B) {
	begin(b)
	b.Run("resources", func(b *testing.B) { measureStates(b, "state of resources", resourcesState) })
	b.Run("encrypted", func(b *testing.B) { measureStates(b, "encrypted state", encryptedState) })
}

// measureStates writes through one follower and reads through the other, which are the longest ways.
func measureStates(b *testing.B, kind string, build func(size, serial int) []byte) {
	c := harness.StartCluster(b, harness.ClusterConfig{Binary: binary(), Gitea: gitea(), Size: clusterSize})
	reportMemory := watchMemory(b, c)
	followers := c.Others(c.Leader(b))
	sizes := sized([]int{1, 10, 100}, []int{1, 2, 4}) // in MB
	writes, reads := make([]samples, len(sizes)), make([]samples, len(sizes))
	for round := range 1 + rounds(5) {
		for i, size := range sizes {
			name, state, sum := fmt.Sprint("bench/", size), build(size*1e6, round+1), crc32.NewIEEE()
			awaitRest()
			write := timed(func() { must(b, followers[0].API.WriteState(b.Context(), name, state, false)) })
			awaitRest()
			read := timed(func() {
				content, err := followers[1].API.ReadState(b.Context(), name, 0)
				must(b, err)
				defer content.Close()
				_, err = io.Copy(sum, content)
				must(b, err)
			})
			if sum.Sum32() != crc32.ChecksumIEEE(state) {
				b.Fatalf("what was read from %s is not what was written", name)
			}
			if round > 0 {
				writes[i], reads[i] = append(writes[i], write), append(reads[i], read)
			}
		}
	}
	report := func(verb string, times []samples) {
		perMB := func(i int) figure {
			return figure{times[i].median().Seconds() * 1000 / float64(sizes[i]), "%.1f ms/MB"}
		}
		for i, size := range sizes {
			note("%s %d MB: %v", verb, size, times[i])
			if i > 0 {
				compare(fmt.Sprintf("%s, %s %d MB against %d MB", kind, verb, size, sizes[i-1]), perMB(i), perMB(i-1), atMost(1.3))
			}
		}
	}
	report("writing", writes)
	report("reading", reads)
	reportMemory(kind, 100)
}

const stateResource = `
    {
      "module": "module.service[\"team-%[1]d\"]",
      "mode": "managed",
      "type": "aws_iam_role",
      "name": "role_%[2]d",
      "provider": "provider[\"registry.opentofu.org/hashicorp/aws\"]",
      "instances": [
        {
          "schema_version": 0,
          "attributes": {
            "arn": "arn:aws:iam::123456789012:role/role-%[3]x",
            "assume_role_policy": "{\"Statement\":[{\"Action\":\"sts:AssumeRole\",\"Effect\":\"Allow\",\"Principal\":{\"Service\":\"ecs-tasks.amazonaws.com\"}}],\"Version\":\"2012-10-17\"}",
            "create_date": "2026-01-01T00:00:00Z",
            "force_detach_policies": false,
            "id": "role-%[3]x",
            "inline_policy": [],
            "max_session_duration": 3600,
            "path": "/",
            "permissions_boundary": null,
            "tags": {
              "environment": "production",
              "team": "team-%[1]d"
            },
            "unique_id": "AROA%[4]X"
          },
          "sensitive_attributes": [],
          "private": "bnVsbA==",
          "dependencies": [
            "aws_iam_policy.boundary"
          ]
        }
      ]
    },`

// resourcesState has about 840 resources in each MB, with other ids for each serial.
func resourcesState(size, serial int) []byte {
	random := rand.New(rand.NewPCG(uint64(size), uint64(serial)))
	state := fmt.Appendf(make([]byte, 0, size+4096), `{"version": 4, "serial": %d, "lineage": "bench", "outputs": {}, "resources": [`, serial)
	for i := 0; len(state) < size; i++ {
		state = fmt.Appendf(state, stateResource, i/100, i, random.Uint64(), random.Uint64())
	}
	return append(bytes.TrimSuffix(state, []byte(",")), "]}"...)
}

// encryptedState is one string of random base64, as OpenTofu's state encryption writes it.
func encryptedState(size, serial int) []byte {
	data := make([]byte, size/4*3)
	_, _ = rand.NewChaCha8([32]byte{byte(size / 1e6), byte(serial)}).Read(data)
	state := fmt.Appendf(make([]byte, 0, size+4096), `{"serial":%d,"lineage":"bench","meta":{"key_provider.pbkdf2.key":"e30="},"encrypted_data":"`, serial)
	return append(base64.StdEncoding.AppendEncode(state, data), `","encryption_version":"v0"}`...)
}
