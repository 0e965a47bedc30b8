# shellcheck shell=bash
# Where the scripts keep the tools that they install, and how they install them.

cache=${KEYLANE_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/keylane-dev}
tools=$cache/tools
lib=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# install_once NAME COMMAND…: runs COMMAND with the install folder as its last argument, unless NAME is installed.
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
    die "$name is missing. Put it on PATH, or install micromamba so that this script can download it."
  install_once "$name" micromamba create --yes --override-channels -c conda-forge "$@" --prefix
  PATH=$tools/$name/bin:$PATH
}

# fetch_debian 'PACKAGE…' FOLDER: unpacks Debian packages. This needs no root and starts no system service.
fetch_debian() {
  local apt=(apt-get -o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/archives" -o Debug::NoLocking=1) package packages
  read -ra packages <<<"$1"
  mkdir -p "$2/lists/partial" "$2/archives/archives/partial"
  "${apt[@]}" update || return
  "${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}" || return
  for package in "$2"/archives/archives/*.deb; do dpkg-deb --extract "$package" "$2" || return; done
  rm -r "$2/lists" "$2/archives"
}

fetch_jars() {
  mkdir -p "$2"
  cp "$lib/$1.pom.xml" "$2/pom.xml"
  mvn --batch-mode --file "$2/pom.xml" dependency:copy-dependencies -DoutputDirectory="$2/libs"
}

# use_jars NAME: puts Java on PATH, and downloads the jars in NAME.pom.xml to $tools/NAME/libs.
use_jars() {
  have javac || conda_install java 'openjdk>=17'
  cmp -s "$lib/$1.pom.xml" "$tools/$1/pom.xml" || rm -f "$tools/$1/.installed"
  [[ -e $tools/$1/.installed ]] || have mvn || conda_install maven maven
  install_once "$1" fetch_jars "$1"
}

# Installs Kafka Connect with Debezium, Canal and Maxwell.
use_connectors() {
  use_jars connect-source
  use_jars connect-sink
  use_jars canal
  use_jars maxwell
  export CONNECT_SINK_JARS=$tools/connect-sink/libs
  export CONNECT_SOURCE_JARS=$tools/connect-source/libs CANAL_JARS=$tools/canal/libs MAXWELL_JARS=$tools/maxwell/libs
}

# fetch_python REQUIREMENTS FOLDER: creates a virtual environment.
fetch_python() {
  python3 -m venv "$2" && cp "$1" "$2" && "$2/bin/pip" install --requirement "$1"
}

# use_python NAME: installs the packages in tests/NAME/requirements.txt into $tools/NAME.
use_python() {
  local requirements=$lib/../../tests/$1/requirements.txt
  cmp -s "$requirements" "$tools/$1/requirements.txt" || rm -f "$tools/$1/.installed"
  install_once "$1" fetch_python "$requirements"
}

# Installs the third-party programs that keylane is tested against. Call `use_compilers` first, for Python.
use_references() {
  use_connectors
  use_python serializers
  use_python connect-client
  have promtool || install_once promtool fetch_debian prometheus
  PATH=$PATH:$tools/promtool/usr/bin
  have chromedriver || debian_install chromium chromium-driver
  export SERIALIZERS_PYTHON=$tools/serializers/bin/python CONNECT_CLIENT_PYTHON=$tools/connect-client/bin/python
}

use_nextest() {
  cargo nextest --version >/dev/null 2>&1 || conda_install nextest cargo-nextest
}

use_mysql_client() {
  have mysql || conda_install mysql-client 'mysql-client=8.4'
}

use_valkey() {
  have valkey-server || (conda_install valkey valkey-server=9.1.0)
  VALKEY_SERVER=$(command -v valkey-server || echo "$tools/valkey/bin/valkey-server")
  export VALKEY_SERVER
}

# use_services [NAME…]: starts the named services, or Kafka and the SQL databases, and exports their addresses.
# Call this function from the repository's root.
use_services() {
  local addresses address
  addresses=$(scripts/services up "$@")
  while read -r address; do export "${address?}"; done <<<"$addresses"
}

# Starts every service, and installs Valkey and Redis for the tests that start a server of their own.
use_all_services() {
  use_services opensearch elasticsearch kafka mysql mariadb postgres valkey
  use_valkey
  # Valkey also installs a program named redis-server, so PATH cannot tell which one is real.
  (conda_install redis redis-server=8.8.0)
  export REDIS_SERVER=$tools/redis/bin/redis-server
}

wasm_target=wasm32-unknown-unknown

# Makes sure that `cargo` can build for WebAssembly. Without rustup, this puts a second Rust toolchain on PATH.
use_wasm_rust() {
  [[ -d $(rustc --print target-libdir --target "$wasm_target") ]] || rustup target add "$wasm_target" 2>/dev/null ||
    conda_install rust-wasm rust=1.96.0 "rust-std-$wasm_target=1.96.0"
}

# debian_install PACKAGE…: installs the packages system-wide, if that needs no password.
debian_install() {
  local root=()
  [[ $(id -u) == 0 ]] || root=(sudo -n)
  say "installing $*"
  { "${root[@]}" apt-get update && "${root[@]}" apt-get install --yes --no-install-recommends "$@"; } >/dev/null ||
    die "install these packages or their equivalents: sudo apt-get install $*"
}

# Installs the tools that `keylane plugin build` needs for each language.
use_compilers() {
  use_wasm_rust
  have go || conda_install go 'go-nocgo>=1.26'
  have npm || conda_install node nodejs
  python3 -c 'import ensurepip, venv' 2>/dev/null || conda_install python python
  [[ -n ${WASI_SDK_PATH:-} ]] ||
    clang --target=wasm32-wasi -mexec-model=reactor -include stdlib.h -x c /dev/null -o /dev/null 2>/dev/null ||
    debian_install clang lld wasi-libc libclang-rt-dev-wasm32
}
