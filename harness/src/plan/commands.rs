//! Refuses commands that could not tell the sides apart, or could not find their server.

use anyhow::{Result, bail, ensure};
use flagcost_reports::model::Sides;

use super::{Plan, Program, Source, Variant, Work};
use crate::executable::PORT;

pub fn check(plan: &Plan) -> Result<()> {
    let (Sides { off, on }, Work { benches, programs, prepare }) = (&plan.sides, &plan.work);
    programs.iter().try_for_each(check_server)?;
    let builds_with_value = plan.build.command.as_ref().is_some_and(|line| line.contains("{flag}"));
    let prepares_with_value = prepare.as_ref().is_some_and(|line| line.contains("{flag}"));
    match (
        &on.value,
        builds_with_value || prepares_with_value || programs.iter().any(|program| program.mentions("{flag}")),
    ) {
        (Some(_), false) => {
            bail!("no command has `{{flag}}` in it, so both sides would be the same. Write it where the value goes")
        }
        (None, true) => bail!("`{{flag}}` stands for one of --values, and none were given. Add --values OFF,ON"),
        _ => {}
    }
    if plan.build.command.is_none() {
        let only_values_differ = *off == Variant { value: off.value.clone(), ..on.clone() };
        let blind = programs.iter().filter(|program| !program.mentions("{flag}")).map(|program| &program.name);
        if let Some(name) =
            benches.iter().flatten().filter(|_| !prepares_with_value).chain(blind).next().filter(|_| only_values_differ)
        {
            bail!(
                "the values cannot reach `{name}`, so both its sides would be the same. Leave it out, or run it with `{{flag}}`"
            );
        }
        return Ok(());
    }
    ensure!(
        !on.needs_cargo(),
        "--feature, --cfg, --rustflags and --cargo-config need cargo to do the build. With --build, use --values OFF,ON and `{{flag}}`"
    );
    let is_command = |program: &Program| matches!(program.source, Source::Command(_));
    ensure!(!programs.is_empty() && programs.iter().all(is_command), "--build needs --run, to say what to measure");
    // Otherwise the second build would replace the first.
    let is_apart = |program: &Program| program.mentions("{dir}") || program.mentions("{flag}");
    ensure!(
        !(builds_with_value && off.value != on.value) || programs.iter().all(is_apart),
        "both sides would run the same file. Build into `{{dir}}`, and run from there"
    );
    Ok(())
}

fn check_server(program: &Program) -> Result<()> {
    let (Source::Command(serve), Some(load)) = (&program.source, &program.load) else { return Ok(()) };
    let takes_port = serve.contains(PORT) || program.arguments.iter().any(|word| word.contains(PORT));
    match (takes_port, load.contains(PORT)) {
        (true, false) => bail!("the load does not know the server's port. Write `{PORT}` in --load too"),
        (false, true) => bail!("the server does not know the load's port. Write `{PORT}` in --serve too"),
        (false, false) if program.ready.is_none() => {
            bail!(
                "flagcost cannot tell when the server is ready. Write `{PORT}` in --serve and --load, or give --ready"
            )
        }
        _ => Ok(()),
    }
}
