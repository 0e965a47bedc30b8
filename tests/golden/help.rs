//! `--help` of every command, and errors in the arguments.

use crate::terminal::Terminal;

/// Finds the subcommands in the help itself, so that a new command can't be left out.
fn record_help(terminal: &mut Terminal, command: &str) {
    let arguments = format!("{command}--help");
    terminal.run(&arguments);
    let help = terminal.prepare(&arguments, "").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        record_help(terminal, &format!("{command}{name} "));
    }
}

#[test]
fn help() {
    let mut terminal = Terminal::new();
    record_help(&mut terminal, "");
    terminal.assert_golden("help");
}

#[test]
fn wrong_arguments() {
    let mut terminal = Terminal::new();
    terminal.run("valdate pipeline.yaml");
    terminal.run("held list pipeline.yaml --reason stuck");
    terminal.run("held skip pipeline.yaml");
    terminal.run("replay pipeline.yaml --from yesterday");
    terminal.run("plugin new mine --lang cobol");
    terminal.run("plugin inspect table --config [1]");
    terminal.run("run pipeline.yaml --admin 127.0.0.1:http");
    terminal.set_variable("KEYLANE_ADMIN_TOKEN", " ");
    terminal.note("KEYLANE_ADMIN_TOKEN is a space.");
    terminal.run("run pipeline.yaml --admin 0");
    terminal.assert_golden("wrong-arguments");
}
