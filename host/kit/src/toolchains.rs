//! The steps from each language's sources to WebAssembly.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use serde_json::Value;

use crate::tool::{Install, Toolchain};
use crate::{Language, World, bindings, empty_lists};

const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// `output` is a file that the tools may write, in a folder that they may also write to.
pub(crate) fn build(
    language: Language,
    world: World,
    project: &Path,
    output: &Path,
) -> anyhow::Result<Vec<u8>> {
    let tools = Toolchain { project, install: install(language) };
    match language {
        Language::Rust => return Ok(std::fs::read(rust(tools)?)?),
        Language::Python => python(tools, world, output)?,
        Language::Js => js(tools, world, output)?,
        Language::Go => go(tools, output)?,
        Language::C => c(tools, world, output)?,
    }
    let wasm = std::fs::read(output)?;
    match language {
        Language::Go => bindings::embed(wasm, world),
        Language::Python => empty_lists::allocate_nothing(&wasm),
        _ => Ok(wasm),
    }
}

fn install(language: Language) -> Install {
    const RUSTUP: &str =
        "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target wasm32-unknown-unknown";
    let (debian, macos) = match language {
        Language::Rust => (RUSTUP, RUSTUP),
        Language::Python => ("sudo apt-get install python3 python3-venv", "brew install python"),
        Language::Js => ("sudo apt-get install nodejs npm", "brew install node"),
        // From 1.21 on, `go` fetches the release that go.mod asks for.
        Language::Go => (
            "sudo apt-get install golang-go   # or, if that is older than 1.21: sudo snap install go --classic",
            "brew install go",
        ),
        Language::C => (
            "sudo apt-get install clang lld wasi-libc libclang-rt-dev-wasm32",
            "brew install llvm lld wasi-libc wasi-runtimes && export PATH=\"$(brew --prefix llvm)/bin:$PATH\"",
        ),
    };
    Install { debian, macos }
}

fn rust(tools: Toolchain<'_>) -> anyhow::Result<PathBuf> {
    let mut query = tools.command("rustc", &format!("--print target-libdir --target {RUST_TARGET}"));
    anyhow::ensure!(
        Path::new(tools.run(query.stdout(Stdio::piped()))?.trim()).is_dir(),
        "Rust's target for WebAssembly is missing. Install it with:\n  rustup target add {RUST_TARGET}"
    );
    let words = format!(
        "rustc --lib --crate-type cdylib --release --target {RUST_TARGET} --message-format json-render-diagnostics"
    );
    let messages = tools.run(tools.command("cargo", &words).stdout(Stdio::piped()))?;
    let wasm = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    };
    messages.lines().rev().find_map(wasm).context("`cargo` made no .wasm")
}

fn python(tools: Toolchain<'_>, world: World, output: &Path) -> anyhow::Result<()> {
    let venv = tools.project.join(".venv");
    tools.fetch("requirements.txt", ".venv", || {
        let made = tools.run(&mut tools.command("python3", "-m venv .venv"));
        made.map_err(|_| tools.install.missing("Python 3 with its module `venv`"))?;
        let words = "-m pip install --quiet --disable-pip-version-check -r requirements.txt";
        tools.run(&mut tools.command(venv.join("bin/python"), words)).map(drop)
    })?;
    let program = venv.join("bin/componentize-py");
    anyhow::ensure!(program.exists(), "requirements.txt must name componentize-py");
    let options = format!("--quiet -d wit -w {}", world.name());
    // These bindings are only for editors and type checkers. The component gets its own.
    let bindings = tools.project.join("sdk/wit_world");
    if bindings.exists() {
        std::fs::remove_dir_all(bindings)?;
    }
    tools.run(&mut tools.command(&program, &format!("{options} bindings sdk")))?;
    let mut command =
        tools.command(program, &format!("{options} componentize keylane_exports -p . -p sdk -o"));
    tools.run(command.arg(output).env("VIRTUAL_ENV", venv)).map(drop)
}

fn js(tools: Toolchain<'_>, world: World, output: &Path) -> anyhow::Result<()> {
    tools.fetch("package.json", "node_modules", || {
        tools
            .run(&mut tools.command("npm", "install --include dev --no-audit --no-fund --loglevel error"))
            .map(drop)
    })?;
    let npx = |words: &str| tools.command("npx", &format!("--no -- {words}"));
    let bundle = output.with_file_name("plugin.js");
    tools.run(&mut npx("tsc"))?;
    // With `async` rewritten to promises, the SDK can refuse it.
    let words = "esbuild sdk/exports.ts --bundle --format=esm --target=es2023 --external:keylane:* --external:wasi:* \
 --supported:async-await=false --supported:async-generator=false --supported:for-await=false --log-level=warning";
    tools.run(npx(words).arg(format!("--outfile={}", bundle.display())))?;
    let wit = match world {
        World::Sink => "sdk/wit",
        World::Transform => "wit --world transform",
    };
    tools
        .run(
            npx(&format!("componentize-qjs --sync --wit {wit} --js"))
                .arg(bundle)
                .arg("-o")
                .arg(output)
                .stdout(Stdio::null()),
        )
        .map(drop)
}

fn go(tools: Toolchain<'_>, output: &Path) -> anyhow::Result<()> {
    let mut command = tools.command(
        "go",
        "build -mod=mod -trimpath -buildvcs=false -buildmode=c-shared -ldflags=-checklinkname=0 -o",
    );
    tools.run(command.arg(output).envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOWORK", "off")])).map(drop)
}

fn c(tools: Toolchain<'_>, world: World, output: &Path) -> anyhow::Result<()> {
    let program =
        std::env::var_os("WASI_SDK_PATH").map_or("clang".into(), |sdk| Path::new(&sdk).join("bin/clang"));
    let clang = |words: &str| {
        let mut command = tools.command(&program, "--target=wasm32-wasi -mexec-model=reactor -o");
        command.arg(output).args(words.split(' '));
        command
    };
    // Building an empty program checks for everything that a plugin needs: the compiler, the linker and both libraries.
    let empty = tools.run(clang("-include stdlib.h -x c /dev/null").stderr(Stdio::null()));
    empty.map_err(|_| tools.install.missing("clang for WebAssembly"))?;

    let files = tools.project.read_dir()?.flatten().map(|file| Path::new(".").join(file.file_name()));
    let mut sources: Vec<PathBuf> =
        files.filter(|file| file.extension().is_some_and(|end| end == "c")).collect();
    sources.sort();
    // With the stack first in memory, an overflow traps.
    let words = "-O2 -Wall -Isdk -Wl,--stack-first,-z,stack-size=1048576 sdk/keylane.c";
    let sdk: &[&str] = match world {
        World::Sink => &["sdk/sink.c", "sdk/sink_component_type.o"],
        World::Transform => &["sdk/json.c", "sdk/transform.c", "sdk/transform_component_type.o"],
    };
    tools.run(clang(words).args(sdk).args(sources)).map(drop)
}
