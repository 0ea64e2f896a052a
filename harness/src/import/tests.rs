//! Tests of reading measurements as people save them.

use proptest::prelude::*;

use super::*;

fn read(text: &str) -> Result<Imported> {
    Ok(parse(text, &Hints::default())?.remove(0))
}

fn values(text: &str) -> Sides<Runs> {
    read(text).unwrap_or_else(|error| panic!("{text}: {error:#}")).benchmarks.remove(0).1
}

#[test]
fn every_usual_form_gives_the_same_values() {
    let forms = [
        "off,on\n1.5,1200.25\n2,4\n3,5\n",
        "epoch;OFF;On\n0;1,5;1.200,25\n1;2;4\n2;3;5",
        "off\ton\n1.5\t1,200.25\n2\t4\n3\t5\n",
        "Timings of May\n\nsep=,\n\n before , after ,\n\n\"1,5\",\"1 200,25\",\n,,\n2,4,\n# a remark\n3,5,\n",
        "n,off,on\n1,1.5,1200.25\n2,2,\n3,3,4\nn,off,on\n4,,5\nTotal,6.5,1209.25\n",
        "Side,Value\noff,1.5\nON,1.20025e3\noff,2\non,4\noff,+3\non,5.\n",
        "name,side,value\né,off,1.5\ne\u{301},off,2\né,off,3\né,on,1200.25\né,on,4\né,on,5\nTotal,,1215.75\n",
        "| off | on |\n|---|---|\n| 1.5 | 1200.25 |\n| 2 | 4 |\n| 3 | 5 |\n",
    ];
    for text in forms {
        assert_eq!(values(text), Sides { off: vec![vec![1.5, 2.0, 3.0]], on: vec![vec![1200.25, 4.0, 5.0]] }, "{text}");
    }
}

#[test]
fn units_are_converted_wherever_they_are_written() {
    let forms = [
        "off,on\n1 ms,1000us\n2ms,0.002 s\n3 ms,3 ms\n",
        "off (ms),on_us\n1,1000\n2,2000\n3,3000\n",
        "off,on,unit\n1,1,ms\n2000,2000,µs\n3,3,ms\n",
    ];
    for text in forms {
        assert_eq!(values(text), Sides::new(|_| vec![vec![1e6, 2e6, 3e6]]), "{text}");
        assert_eq!(read(text).unwrap().unit, Unit::Nanoseconds);
    }
}

#[test]
fn benchmarks_and_runs_are_kept_apart() {
    let rows = |name| format!("{name},1,1,2\n,2,3,4\n{name},1,5,6\n");
    let imported = read(&format!("benchmark,run,off,on\n{}{}", rows("max"), rows("b"))).unwrap();
    let runs = Sides { off: vec![vec![1.0, 5.0], vec![3.0]], on: vec![vec![2.0, 6.0], vec![4.0]] };
    assert_eq!(imported.benchmarks, [("max".into(), runs.clone()), ("b".into(), runs)]);
}

#[test]
fn other_names_and_an_ambiguous_mark_are_settled_by_hints() {
    let hints =
        Hints { sides: Sides { off: Some("glibc".into()), on: Some("Mi".into()) }, decimal: Some(Decimal::Point) };
    let imported = parse("mi\tglibc\n1,200\t900\n1,300\t950\n1,400\t990\n", &hints).unwrap().remove(0);
    assert_eq!(imported.benchmarks[0].1.on, [[1200.0, 1300.0, 1400.0]]);
}

#[test]
fn a_fault_is_named_with_its_line() {
    let faults = [
        ("off,on\n1,2\n\n\nNaN,2\n", "line 5: `NaN` is not a number"),
        ("off,on\n1,2\n#DIV/0!,2\n", "line 3: `#DIV/0!` is not a number"),
        ("off,on\n1,2\n1,-2\n", "line 3: `-2` is negative"),
        ("off,on\n1,2\n1,2\n", "line 2: too few values"),
        ("off\ton\n1,200\t900\n", "line 2: the mark in `1,200`"),
        ("off;on\n1,5;2.5\n", "different decimal marks"),
        ("off,on\n1,5,2,5\n", "line 2: it has 4 cells"),
        ("off,on\n1 ms,2\n", "line 2: `2` is not in the unit"),
        ("off,on\n1 2,2\n", "line 2: `1 2` is not a number"),
        ("side,value\nmaybe,1\n", "line 2: `maybe` is neither"),
        ("off,on,after\n1,2,3\n", "line 1: the columns `on` and `after`"),
        ("a,b\n1,2\n", "--off and --on"),
        ("", "empty"),
        (r#"{"results":[{"command":"a","times":[1,2,3],"exit_codes":[0,1,0]}]}"#, "`a` failed"),
    ];
    for (text, message) in faults {
        let error = format!("{:#}", read(text).unwrap_err());
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn hyperfines_commands_are_each_compared_with_the_first() {
    let command = |name, time| format!(r#"{{"command":"{name}","mean":1,"times":[{time},{time},{time}]}}"#);
    let all = parse(
        &format!(r#"{{"results":[{},{},{}]}}"#, command("a", 1), command("b", 2), command("c", 3)),
        &Hints::default(),
    )
    .unwrap();
    assert_eq!(all[1].sides, Sides { off: "a".into(), on: "c".into() });
    assert_eq!(all[1].benchmarks[0].1.on, [[3e9; 3]]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_gives_sound_values_or_an_error(text in "(off[,;]on|side,value|\\{)\n((on,|off,)?[-0-9.,;e\" µs\u{a0}−]{0,12}\n){0,8}") {
        for (_, runs) in parse(&text, &Hints::default()).into_iter().flatten().flat_map(|imported| imported.benchmarks) {
            prop_assert!(runs.off.iter().chain(&runs.on).flatten().all(|value| value.is_finite() && *value >= 0.0));
        }
    }
}
