package providers

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestFindRequirements(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "child"), 0o755))
	for name, text := range map[string]string{
		"main.tf": `terraform {
  required_providers {
    dog = { source = "DataDog/datadog", version = "~> 3", configuration_aliases = [dog.eu] }
  }
}
resource "dog_monitor" "a" {}
resource "terraform_data" "a" {}
module "near" { source = "./child" }
module "far" { source = "git::https://forge.test/vpc" }
`,
		"broken.tf":          `resource "x" { module {`,
		"broken.tf.json":     `[{"module": 1`,
		"child/main.tf.json": `{"module": {"loop": {"source": "../"}}, "data": {"aws_region": {"a": {}}}}`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	dog, aws := requirement{kind: "datadog", source: "datadog/datadog", version: "~> 3"}, requirement{kind: "aws"}
	lock := lockFile{selections: map[string]selection{"r/hashicorp/aws": {version: "6.0.0"}}}
	if got, want := findRequirements(dir, lock, true), []requirement{dog, aws, {source: "git::https://forge.test/vpc"}}; !slices.Equal(got, want) {
		t.Errorf("with -upgrade: %v, want %v", got, want)
	}
	if got, want := findRequirements(dir, lock, false), []requirement{{"aws", "r/hashicorp/aws", "6.0.0", true}, dog}; !slices.Equal(got, want) {
		t.Errorf("with a lock file: %v, want %v", got, want)
	}
}
