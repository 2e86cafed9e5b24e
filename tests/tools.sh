#!/usr/bin/env bash
# Provides the programs that the tests and the linter need, in .tools/.
#
#   tests/tools.sh gitea tofu terraform terragrunt conftest git-lfs golangci-lint providers
#   tests/tools.sh github-api etcd promtool vault
#   tests/tools.sh helm kubectl kube-apiserver kube-controller-manager kube-etcd
#
# A program is linked as .tools/bin/NAME; "providers" fills .tools/providers, a
# filesystem mirror for Terraform and OpenTofu. Each comes from the first source
# that has its pinned version: PATH, conda-forge or Debian, or its maker's releases.
# "github-api" fills .tools/github-api with GitHub's descriptions of its REST and
# GraphQL APIs, which it publishes through npm.
# "etcd" builds etcd and etcd-load, the benchmarks' baseline, from a Go module.
# "kube-etcd" is a released etcd, for kube-apiserver. It and the other kube* come from
# PATH or conda-forge alone.
#
# Everything is put in place by a rename, so the script may be interrupted, and
# may run twice at once. It keeps to bash 3.2, which macOS ships.
set -euo pipefail

gitea_url=${TOOLS_GITEA_URL:-https://dl.gitea.com}
github_url=${TOOLS_GITHUB_URL:-https://github.com}
hashicorp_url=${TOOLS_HASHICORP_URL:-https://releases.hashicorp.com}
helm_url=${TOOLS_HELM_URL:-https://get.helm.sh}

# pin describes $name: its version, its conda package and its name in there, and
# the URL of a release with the file and the list of checksums to be found there.
pin() {
	package=$name member=$name unpack=unpack_conda ask=--version release=
	case $name in
	gitea)
		version=1.25.5
		release=$gitea_url/gitea/$version
		file=gitea-$version-${os/darwin/darwin-10.12}-$arch sums=$file.sha256
		;;
	tofu)
		version=1.11.5 package=opentofu
		release=$github_url/opentofu/opentofu/releases/download/v$version
		file=tofu_${version}_${os}_$arch.zip sums=tofu_${version}_SHA256SUMS
		;;
	golangci-lint)
		version=2.12.2
		release=$github_url/golangci/golangci-lint/releases/download/v$version
		file=$name-$version-$os-$arch.tar.gz sums=$name-$version-checksums.txt
		;;
	terragrunt)
		version=1.0.6
		release=$github_url/gruntwork-io/terragrunt/releases/download/v$version
		file=terragrunt_${os}_$arch sums=SHA256SUMS
		;;
	conftest)
		version=0.68.0
		release=$github_url/open-policy-agent/conftest/releases/download/v$version
		file=conftest_${version}_$(uname -s)_${arch/amd64/x86_64}.tar.gz sums=checksums.txt
		;;
	git-lfs)
		version=3.7.1 ask=version
		release=$github_url/git-lfs/git-lfs/releases/download/v$version
		file=git-lfs-$os-$arch-v$version.tar.gz sums=sha256sums.asc
		[[ $os != darwin ]] || file=${file%.tar.gz}.zip
		;;
	promtool)
		version=2.42.0 package=prometheus unpack=unpack_debian # conda-forge's prometheus lacks it
		release=$github_url/prometheus/prometheus/releases/download/v$version
		file=prometheus-$version.$os-$arch.tar.gz sums=sha256sums.txt
		;;
	helm)
		version=4.2.0 package=kubernetes-helm ask='version --template {{.Version}}'
		release=$helm_url file=helm-v$version-$os-$arch.tar.gz
		sums=$file.sha256sum
		;;
	kubectl) version=1.34.3 package=kubernetes-client ask='version --client' ;;
	kube-apiserver | kube-controller-manager) version=1.34.3 package=kubernetes-server ;;
	kube-etcd) version=3.4.16 package=etcd member=etcd ;;
	terraform) pin_hashicorp 1.15.5 ;;
	vault) pin_hashicorp 2.0.1 ;;
	terraform-provider-archive) pin_hashicorp 2.8.0 ;;
	terraform-provider-external) pin_hashicorp 2.4.0 ;;
	terraform-provider-local) pin_hashicorp 2.9.0 ;;
	*) die "no tool is called $name" ;;
	esac
}

pin_hashicorp() {
	version=$1
	release=$hashicorp_url/$name/$version
	file=${name}_${version}_${os}_$arch.zip sums=${name}_${version}_SHA256SUMS
}

provide() {
	name=$1
	case $name in
	providers) provide terraform-provider-archive; provide terraform-provider-external; provide terraform-provider-local ;;
	terraform-provider-*) pin; provide_provider ;;
	github-api)
		provide_from_npm openapi 24.0.0 generated/api.github.com.json
		provide_from_npm graphql-schema 16.0.0 schema.graphql
		;;
	etcd) provide_built etcd server; provide_built etcd-load load ;;
	*) pin; provide_program ;;
	esac
}

provide_program() {
	local pinned=$name-$version/$name
	if [[ -x $tools/$pinned && $tools/bin/$name -ef $tools/$pinned ]]; then
		return
	fi
	new_stage
	if [[ ! -x $tools/$pinned ]]; then
		find_on_path
		[[ -e $stage/program ]] || fetch
		place "$stage/program" "$tools/$pinned"
	fi
	ln -s "../$pinned" "$stage/link"
	place "$stage/link" "$tools/bin/$name"
}

# Both hosts get real directories: OpenTofu does not follow a link to one.
provide_provider() {
	local host target staged=
	for host in registry.opentofu.org registry.terraform.io; do
		target=$tools/providers/$host/hashicorp/${name#terraform-provider-}/$version/${os}_$arch/${name}_v$version
		if [[ -x $target ]]; then
			continue
		fi
		if [[ -z $staged ]]; then
			new_stage
			fetch
			staged=yes
		fi
		ln "$stage/program" "$stage/$host"
		place "$stage/$host" "$target"
	done
}

# provide_from_npm keeps one file of a package of @octokit's, and links it as
# .tools/$name/FILE. npm checks the package, and runs nothing of it.
provide_from_npm() {
	local package=$1 version=$2 file=${3##*/} member=package/$3
	local pinned=octokit-$package-$version/$file
	if [[ -f $tools/$pinned && $tools/$name/$file -ef $tools/$pinned ]]; then
		return
	fi
	new_stage
	if [[ ! -f $tools/$pinned ]]; then
		if ! type -P npm >/dev/null; then
			say "there is no npm to fetch @octokit/$package, so the tests that need it will be skipped"
			return
		fi
		say "fetching @octokit/$package $version"
		(cd "$stage" && npm pack --silent --ignore-scripts "@octokit/$package@$version" >/dev/null) ||
			die "npm could not fetch @octokit/$package $version"
		tar -xzf "$stage/octokit-$package-$version.tgz" -C "$stage" "$member"
		place "$stage/$member" "$tools/$pinned"
	fi
	ln -s "../$pinned" "$stage/link"
	place "$stage/link" "$tools/$name/$file"
}

# provide_built builds a command of the module that pins etcd, anew when that changes.
provide_built() {
	local program=$1 command=$2 module=${tools%/*}/tests/bench/testdata/etcd sum
	sum=$(cat "$module"/go.{mod,sum} "$module/$command"/*.go | sha256)
	local pinned=$program-${sum:0:12}/$program
	if [[ -x $tools/$pinned && $tools/bin/$program -ef $tools/$pinned ]]; then
		return
	fi
	new_stage
	if [[ ! -x $tools/$pinned ]]; then
		say "building $program"
		go build -C "$module" -buildvcs=false -o "$stage/program" "./$command"
		place "$stage/program" "$tools/$pinned"
	fi
	ln -s "../$pinned" "$stage/link"
	place "$stage/link" "$tools/bin/$program"
}

find_on_path() {
	local candidate said
	while IFS= read -r candidate; do
		# shellcheck disable=SC2086 # $ask is several words
		said=$(CHECKPOINT_DISABLE=1 "$candidate" $ask 2>/dev/null </dev/null) || continue
		if [[ $candidate == /* && " $said " == *[\ v/]"$version"[+[:space:]]* ]]; then
			say "using $candidate"
			ln -s "$candidate" "$stage/program"
			return
		fi
	done < <(type -ap "$member")
}

# fetch leaves the executable at $stage/program.
fetch() {
	local found
	"$unpack" || unpack_release
	# A conda package may also hold shell completions of the same name.
	found=$(cd "$stage/unpacked" && find . -type f \( -name "$member" -o -name "${name}_v$version*" \) ! -path './share/*' ! -path './usr/share/*' ! -path './etc/*')
	[[ -f $stage/unpacked/$found ]] || die "found no $name in its package"
	cp "$stage/unpacked/$found" "$stage/program"
	chmod 755 "$stage/program"
}

unpack_conda() {
	local conda
	conda=$(type -P micromamba || type -P mamba || type -P conda) || return 1
	say "installing $package $version from conda-forge"
	if ! "$conda" create --yes --quiet --no-deps --prefix "$stage/unpacked" \
		--override-channels -c conda-forge "$package==$version" >&2; then
		rm -rf "$stage/unpacked"
		return 1
	fi
}

# unpack_debian keeps package lists of its own, so it needs no root and installs nothing.
unpack_debian() {
	type -P apt-get >/dev/null || return 1
	local apt=(apt-get -qq -o "Dir::State::Lists=$stage/lists" -o "Dir::Cache=$stage/cache")
	say "unpacking $package $version from Debian"
	mkdir -p "$stage/lists/partial" "$stage/cache"
	(cd "$stage" && "${apt[@]}" update && "${apt[@]}" download "$package=$version*" && dpkg-deb -x ./*.deb unpacked) >&2 ||
		{ rm -rf "$stage/unpacked"; return 1; }
}

unpack_release() {
	local want got
	[[ -n $release ]] || die "put $member $version on the PATH, or install micromamba to fetch it from conda-forge"
	say "downloading $release/$file"
	curl -fsSL --retry 3 -o "$stage/sums" "$release/$sums"
	curl -fsSL --retry 3 -o "$stage/$file" "$release/$file"
	want=$(awk -v file="$file" '$2 == file || $2 == "*" file { print $1 }' "$stage/sums")
	[[ -n $want ]] || die "$sums has no checksum for $file"
	got=$(sha256 <"$stage/$file")
	[[ ${got%% *} == "$want" ]] || die "$file has checksum ${got%% *}, but $sums says $want"

	mkdir "$stage/unpacked"
	case $file in
	*.zip) unzip -q "$stage/$file" -d "$stage/unpacked" ;;
	*.tar.gz) tar -xzf "$stage/$file" -C "$stage/unpacked" ;;
	*) mv "$stage/$file" "$stage/unpacked/$name" ;;
	esac
}

sha256() {
	if type -P sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi
}

# new_stage makes an empty $stage on the file system of $tools.
new_stage() {
	drop_stage
	mkdir -p "$tools"
	stage=$(mktemp -d "$tools/stage.XXXXXX")
}

drop_stage() {
	[[ -z $stage ]] || rm -rf "$stage"
}

place() {
	mkdir -p "${2%/*}"
	# Some versions of mv refuse to put a link in the place of its twin.
	mv -f "$1" "$2" || [[ $1 -ef $2 ]]
}

say() { echo "tools.sh: $*" >&2; }
die() { say "$@"; exit 1; }

[[ $# -gt 0 ]] || die "usage: tests/tools.sh NAME..."

tools=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)/.tools
os=$(uname -s | tr '[:upper:]' '[:lower:]')
case $(uname -m) in
x86_64 | amd64) arch=amd64 ;;
aarch64 | arm64) arch=arm64 ;;
*) arch=$(uname -m) ;;
esac

stage=
trap drop_stage EXIT
trap 'exit 130' INT TERM

for wanted; do
	provide "$wanted"
done
