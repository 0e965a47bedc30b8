# shellcheck shell=bash
# Where the scripts keep the tools that they install, and how they install them.

cache=${KEYLANE_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/keylane-dev}
tools=$cache/tools

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# install_once NAME COMMAND…: runs COMMAND with a folder to fill, unless it has already succeeded.
install_once() {
  local dir=$tools/$1 name=$1
  shift
  [[ -e $dir/.installed ]] && return
  say "installing $name into $dir"
  rm -rf "$dir"
  mkdir -p "$tools"
  "$@" "$dir" >"$dir.log" 2>&1 || { tail -n 20 "$dir.log" >&2; die "could not install $name"; }
  touch "$dir/.installed"
}

# conda_install NAME PACKAGE…: installs from conda-forge and puts the programs on PATH.
conda_install() {
  local name=$1
  shift
  [[ -e $tools/$name/.installed ]] || have micromamba ||
    die "$name is needed. Put it on PATH, or install micromamba, with which this script fetches it."
  install_once "$name" micromamba create --yes --override-channels -c conda-forge "$@" --prefix
  PATH=$tools/$name/bin:$PATH
}

# Starts the services and exports their addresses. Run it from the repository's root.
use_services() {
  local addresses address
  addresses=$(scripts/services up)
  while read -r address; do export "${address?}"; done <<<"$addresses"
}
