//! Tests of reading measurements as people save them.

use proptest::prelude::*;

use super::*;

fn all(text: &str, hints: &Hints) -> Result<Vec<Imported>> {
    match parse(text, hints)? {
        Contents::Paired(imported) => Ok(imported),
        Contents::Unpaired(recording) => Ok(vec![pairing::by_words(recording, hints)?]),
    }
}

fn read(text: &str) -> Result<Imported> {
    Ok(all(text, &Hints::default())?.remove(0))
}

fn values(text: &str) -> Sides<Runs> {
    read(text).unwrap_or_else(|error| panic!("{text}: {error:#}")).benchmarks.remove(0).values
}

/// A file for each side.
fn both(off: &str, on: &str) -> Result<Imported> {
    let folder = tempfile::tempdir().unwrap();
    let paths = Sides::new(|side| folder.path().join(side.to_string()));
    [(&paths.off, off), (&paths.on, on)].into_iter().for_each(|(path, text)| std::fs::write(path, text).unwrap());
    Ok(read_both(paths.map(|path| path.as_path()), &Hints::default())?.remove(0))
}

/// Each benchmark's name, with its first value off and on.
fn firsts(imported: &Imported) -> Vec<(&str, f64, f64)> {
    imported
        .benchmarks
        .iter()
        .map(|found| (found.name.as_str(), found.values.off[0][0], found.values.on[0][0]))
        .collect()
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
        assert_eq!(read(text).unwrap().benchmarks[0].unit, Unit::Nanoseconds);
    }
}

#[test]
fn benchmarks_and_runs_are_kept_apart() {
    let rows = |name| format!("{name},1,1,2\n,2,3,4\n{name},1,5,6\n");
    let imported = read(&format!("benchmark,run,off,on\n{}{}", rows("max"), rows("b"))).unwrap();
    let runs = Sides { off: vec![vec![1.0, 5.0], vec![3.0]], on: vec![vec![2.0, 6.0], vec![4.0]] };
    let found: Vec<_> = imported.benchmarks.into_iter().map(|found| (found.name, found.values)).collect();
    assert_eq!(found, [("max".into(), runs.clone()), ("b".into(), runs)]);
}

#[test]
fn other_names_and_an_ambiguous_mark_are_settled_by_hints() {
    let hints = Hints {
        sides: Sides { off: Some("glibc".into()), on: Some("Mi".into()) },
        decimal: Some(Decimal::Point),
        ..Hints::default()
    };
    let imported = all("mi\tglibc\n1,200\t900\n1,300\t950\n1,400\t990\n", &hints).unwrap().remove(0);
    assert_eq!(imported.benchmarks[0].values.on, [[1200.0, 1300.0, 1400.0]]);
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
        ("op,off,on\nsum,1,2\nsum,1,2\nsum,1,2\n", "line 4: `sum` starts several rows"),
        ("command,mean,stddev,median,user\na,1,2,3,4\n", "hyperfine's CSV"),
        ("some words\n", "its format is unknown. These are known: criterion's folder, hyperfine's JSON"),
        (r#"{"some": "json"}"#, "its format is unknown"),
        (r#"{"results":[{"command":"a","times":[1,2,3],"exit_codes":[0,1,0]}]}"#, "`a` failed"),
    ];
    for (text, message) in faults {
        let error = format!("{:#}", read(text).unwrap_err());
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn what_cargo_bench_prints_is_read_whatever_lies_between_a_name_and_its_time() {
    let criterion = |time: u32| {
        format!(
            "Benchmarking a b: Analyzing\n\u{1b}[32ma b\u{1b}[0m      time:   [990.00 ns {time}.0000 µs {time}.0100 µs]\n\
             \x20   thrpt:  [1 MiB/s 2 MiB/s 3 MiB/s]\n change:\n    time:   [-1.2% +0.3% +2.0%] (p = 0.7)\n\
             a/long/name\n    time:   [2.0 ms 2.0 ms 2.0 ms]\n"
        )
    };
    let libtest = |time: u32| {
        format!(
            "test t ... ignored\ntest a b     ... bench:   {time},000.00 ns/iter (+/- 10.50) = 3 MB/s\n\
             test a/long/name ... loading\nbench:   2,000,000 ns/iter (+/- 0)\n"
        )
    };
    let pasted = |text: String| text.replace(' ', "\u{a0}");
    for imported in [both(&criterion(1), &pasted(criterion(3))), both(&libtest(1), &pasted(libtest(3)))] {
        let estimates = |found: Measured<Sides<Runs>>| (found.name, found.values.off[0][1], found.values.on[0][1]);
        let found: Vec<_> = imported.unwrap().benchmarks.into_iter().map(estimates).collect();
        assert_eq!(found, [("a b".into(), 1e3, 3e3), ("a/long/name".into(), 2e6, 2e6)]);
    }
    // In a file they are repeats. In one run's output they are two benchmarks.
    let twice = libtest(1).repeat(2);
    assert_eq!(both(&twice, &libtest(3)).unwrap().benchmarks[0].values.off.len(), 2);
    let names: Vec<_> = printed(&twice).unwrap().unwrap().benchmarks.into_iter().map(|it| (it.name, it.step)).collect();
    assert_eq!(names[1..3], [("a/long/name".into(), 1.0), ("a b #2".into(), 0.01)]);
    assert_eq!(both(&libtest(1), &(libtest(3) + "test result: FAILED. 1 failed")).unwrap().failed.len(), 1);
    assert!(printed("benchmark,value\na,1\na,2\na,3\n").unwrap().is_none());
}

#[test]
fn google_benchmarks_text_and_csv_keep_namesakes_and_aggregates_apart() {
    let rows =
        [("a", 2, 9), ("a", 4, 9), ("a_mean", 3, 2), ("a_stddev", 1, 2), ("a_max", 4, 2), ("a_b", 5, 9), ("a_b", 6, 9)];
    let console = rows.map(|(name, time, count)| format!("{name}   {time}.0 us   1.0 us   {count} n=1k\n")).concat();
    let csv = rows.map(|(name, time, count)| format!("\"{name}\",{count},{time},1,us,,,,,\n")).concat();
    for text in [
        format!("Benchmark   Time   CPU   Iterations\n{console}c   ERROR OCCURRED: 'no'\n"),
        format!("a banner\nname,iterations,real_time,cpu_time,time_unit,\n{csv}\"c\",,,,,,,,true,\"no\"\n"),
    ] {
        let recording = printed(&text).unwrap().unwrap();
        let found: Vec<_> = recording.benchmarks.iter().map(|it| (it.name.as_str(), &it.values[0][..])).collect();
        assert_eq!(found, [("a", &[2e3, 4e3][..]), ("a_b", &[5e3]), ("a_b #2", &[6e3])], "{text}");
        assert_eq!(recording.failed[0].benchmark.as_deref(), Some("c"));
    }
}

#[test]
fn pyperfs_workers_are_runs_and_jmhs_units_go_up_to_days() {
    let pyperf = |time: u32| {
        let runs = format!(r#"[{{"warmups": [[1, 9]]}}, {{"values": [{time}, 2]}}, {{"values": [{time}]}}]"#);
        format!(
            r#"{{"benchmarks": [{{"runs": {runs}}}], "metadata": {{"name": "a", "unit": "second"}}, "version": "1.0"}}"#
        )
    };
    assert_eq!(both(&pyperf(1), &pyperf(3)).unwrap().benchmarks[0].values.on, [vec![3e9, 2e9], vec![3e9]]);
    for (unit, seconds) in [("min", 60.0), ("hr", 3600.0), ("day", 86400.0)] {
        let jmh = |unit: String, score: f64| {
            format!(
                r#"[{{"benchmark": "a", "mode": "m", "primaryMetric": {{"score": {score}, "scoreUnit": "{unit}"}}}}]"#
            )
        };
        let times = both(&jmh("s/op".into(), 1.0), &jmh(format!("{unit}/op"), 1.0)).unwrap();
        let rates = both(&jmh("ops/s".into(), 2.0), &jmh(format!("ops/{unit}"), seconds)).unwrap();
        assert_eq!((firsts(&times)[0].2, firsts(&rates)[0].2.round()), (seconds * 1e9, 1.0));
    }
}

#[test]
fn no_go_benchmark_is_lost_for_what_it_prints_or_hides_or_for_being_json() {
    let text = |time: u32| {
        format!(
            "3 rows..BenchmarkDot-2  \t3 rows..    5\t {time} ns/op\nBenchmarkLog-2 \tread 3 5 rows\n 5\t {time} ns/op\n\
             BenchmarkOwn-2 \t 5\t {time} misses/item\t 7 other\n"
        )
    };
    let event = |piece: &str| serde_json::json!({"Action": "output", "Output": piece}).to_string() + "\n";
    let json = "{\"Action\":\"start\"}\n".to_owned() + &text(3).split_inclusive('\t').map(event).collect::<String>();
    for on in [text(3), json] {
        let imported = both(&text(1), &on).unwrap();
        assert_eq!(
            firsts(&imported)[..3],
            ["BenchmarkDot-2", "BenchmarkLog-2", "BenchmarkOwn-2"].map(|it| (it, 1.0, 3.0))
        );
        assert_eq!(imported.benchmarks.iter().filter(|it| it.metric.is_none()).count(), 3);
    }
}

#[test]
fn gos_packages_are_in_the_names_of_both_sides_or_of_neither() {
    let package = |name: &str, time: u32| format!("pkg: {name}\nBenchmarkA-8 10 {time} ns/op\n");
    let added = both(&package("m/a", 1), &(package("m/a", 3) + &package("m/b", 5))).unwrap();
    assert_eq!((firsts(&added), added.one_sided.len()), (vec![("m/a.BenchmarkA-8", 1.0, 3.0)], 1));
    assert_eq!(firsts(&both(&package("m", 1), &package("m/v2", 3)).unwrap()), [("BenchmarkA-8", 1.0, 3.0)]);
}

#[test]
fn hyperfines_commands_are_each_compared_with_the_first() {
    let command = |name, time| format!(r#"{{"command":"{name}","mean":1,"times":[{time},{time},{time}]}}"#);
    let all = all(
        &format!(r#"{{"results":[{},{},{}]}}"#, command("a", 1), command("b", 2), command("c", 3)),
        &Hints::default(),
    )
    .unwrap();
    assert_eq!(all[1].sides, Sides { off: "a".into(), on: "c".into() });
    assert_eq!(all[1].benchmarks[0].values.on, [[3e9; 3]]);
}

#[test]
fn no_row_is_lost_for_its_unit_or_its_label_and_those_left_out_are_named() {
    let imported = read("run,name,off,on,unit,mode\n#1,a,1,2,min,max\n#2,a,1,2,min,max\n#3,a,1,2,min,max\nmean,,1,2,min,\n# why\n4,b,,,,\n").unwrap();
    assert_eq!(imported.benchmarks[0].values.on, [[120e9]; 3]);
    assert_eq!(
        imported.notes,
        ["Left out, as no measurements: line 5 (`mean`), line 6 (a comment), line 7 (no value)."]
    );
    assert_eq!(imported.warnings, ["`b` was left out: it has no values."]);
}

#[test]
fn a_rate_is_known_wherever_its_unit_is_written() {
    let is_rate = |header: &str, unit: &str| {
        read(&format!("{header}\n{}", format!("1{unit},2{unit}\n").repeat(3))).unwrap().benchmarks[0].is_rate()
    };
    for header in [
        "before (ops/s),after (ops/s)",
        "off MB/s,on GB/s",
        "off_qps,on_qps",
        "flag off [requests per minute],flag on [requests per minute]",
    ] {
        assert!(is_rate(header, ""), "{header}");
    }
    assert!([" it/s", " kHz", " GFLOPS", " img/sec/core"].iter().all(|unit| is_rate("off,on", unit)));
    assert!(![" ns/op", " s/it", " B/op", " ms/s", " min", ""].iter().any(|unit| is_rate("off,on", unit)));
    let mixed = read(&format!("benchmark,off,on,unit\n{}", "a,1,2,ms\nb,1,2,GB/s\n".repeat(3))).unwrap();
    assert_eq!((firsts(&mixed), mixed.benchmarks[1].is_rate()), (vec![("a", 1e6, 2e6), ("b", 1e3, 2e3)], true));
}

#[test]
fn hyperfines_second_layout_and_its_parameter_scans_are_paired() {
    let second = |command: &str, size: u32, time: u32| {
        let run = format!(r#"{{"time_wall_clock": {{"value": {time}, "unit": "second"}}, "exit_code": 0}}"#);
        format!(
            r#"{{"command": "{command} {size}", "parameters": {{"n": {{"value": "{size}"}}}}, "measurements": [{run}]}}"#
        )
    };
    let file = |results: &[String]| format!(r#"{{"schema_version": 2, "results": [{}]}}"#, results.join(","));
    let expected = [("n=1", 1e9, 2e9), ("n=2", 3e9, 4e9)];
    let [a1, b1, a2, b2] = [second("a", 1, 1), second("b", 1, 2), second("a", 2, 3), second("b", 2, 4)];
    assert_eq!(firsts(&read(&file(&[a1.clone(), b1.clone(), a2.clone(), b2.clone()])).unwrap()), expected);
    assert_eq!(firsts(&both(&file(&[a1, a2]), &file(&[b2, b1])).unwrap()), expected);
}

#[test]
fn google_benchmarks_repeats_names_errors_and_skips_are_read() {
    let run = |name: &str, family: u32, rest: &str| {
        format!("{{\"name\": \"{name}\", \"family_index\": {family}, \"time_unit\": \"us\",\n{rest}\n}}")
    };
    let file = |time: u32| {
        let timed = format!("\"iterations\": 12,345,\n\"rate\": Infinity,\n\"real_time\": {time}");
        let runs = [
            run("f", 0, &timed),
            run("f", 1, "\"real_time\": 7"),
            run("s", 2, "\"skip_message\": \"no GPU\""),
            run("e", 3, "\"error_message\": \"no file\""),
        ];
        format!("{{\"context\": {{}}, \"benchmarks\": [{}]}}", runs.join(","))
    };
    let imported = both(&file(1), &file(3)).unwrap();
    assert_eq!(firsts(&imported), [("f", 1e3, 3e3), ("f #2", 7e3, 7e3)]);
    assert!(imported.warnings[0].contains("no GPU") && imported.failed[0].reason.contains("no file"));
    assert!(read(&file(1)).unwrap_err().to_string().contains("--off and --on"));
}

#[test]
fn pytest_jmh_and_go_are_read_from_one_file_or_two() {
    let test =
        |name, time| format!(r#"{{"fullname": "t.py::test[{name}]", "stats": {{"mean": 9, "data": [{time}, 1, 1]}}}}"#);
    let pytest = format!(
        r#"{{"machine_info": {{}}, "benchmarks": [{}, {}, {}]}}"#,
        test("off", 2),
        test("on", 3),
        test("other", 1)
    );
    assert_eq!(firsts(&read(&pytest).unwrap()), [("t.py::test[*]", 2e9, 3e9)]);
    assert!(read(&pytest).unwrap().warnings[0].contains("test[other]"));

    let jmh = |unit| {
        format!(
            r#"[{{"benchmark": "a.B.c", "mode": "thrpt", "params": {{"n": "1"}}, "primaryMetric": {{"score": 1, "scoreError": "NaN", "scoreUnit": "{unit}", "rawData": [[2, 3], [4, 5]]}}}}]"#
        )
    };
    let imported = both(&jmh("ops/ms"), &jmh("ops/s")).unwrap();
    assert_eq!(
        (firsts(&imported), imported.benchmarks[0].is_rate(), imported.benchmarks[0].values.on.len()),
        (vec![("a.B.c n=1", 2e3, 2.0)], true, 2)
    );

    let go = |time| {
        format!(
            "goos: linux\nBenchmarkA-8 \t 100 \t {time} ns/op \t 2 allocs/op\nBenchmarkLoud-8 \t hello\n  50 \t 7 ns/op\nPASS\n"
        )
    };
    let imported = both(&go(1.5), &go(4.5)).unwrap();
    assert_eq!(
        firsts(&imported),
        [("BenchmarkA-8", 1.5, 4.5), ("BenchmarkA-8", 2.0, 2.0), ("BenchmarkLoud-8", 7.0, 7.0)]
    );
    assert_eq!(imported.benchmarks[1].metric, Some(Metric::Allocations));
}

#[test]
fn criterions_baselines_are_paired_and_a_copy_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let save = |baseline: &str, time: u32| {
        let write = |name: &str, text: String| {
            flagcost_reports::write_atomically(&folder.path().join("g/f").join(baseline).join(name), text.as_bytes())
                .unwrap()
        };
        write("benchmark.json", r#"{"full_id": "g/f"}"#.into());
        write("sample.json", format!(r#"{{"iters": [2, 4, 6], "times": [{time}, 8, 60]}}"#));
    };
    ["base", "new"].into_iter().for_each(|baseline| save(baseline, 10));
    assert!(
        format!("{:#}", super::read(folder.path(), &Hints::default()).unwrap_err()).contains("a copy of the other")
    );
    save("before", 6);
    assert_eq!(firsts(&super::read(folder.path(), &Hints::default()).unwrap()[0]), [("g/f", 3.0, 5.0)]);
}

#[test]
fn one_benchmark_whose_times_are_a_copy_is_a_failure() {
    let table = |own: u32| {
        let lines = (1..=5).map(|time| format!("stale,{time}\nfresh,{}\n", time + own));
        format!("name,time (ms)\n{}", lines.collect::<String>())
    };
    let imported = both(&table(0), &table(1)).unwrap();
    assert_eq!((imported.benchmarks.len(), imported.failed[0].benchmark.as_deref()), (1, Some("stale")));
}

#[test]
fn a_table_for_each_side_is_paired_by_name() {
    let imported =
        both("name,time (ms)\na,1\na,1\na,1\ngone,2\ngone,2\ngone,2\n", "name;value;unit\na;2;s\na;2;s\na;2;s\n")
            .unwrap();
    assert_eq!((firsts(&imported), imported.one_sided[0].time), (vec![("a", 1e6, 2e9)], Some(2e6)));
}

proptest! {
    #[test]
    fn any_text_gives_sound_values_or_an_error(text in "(off[,;]on|side,value|\\{)\n((on,|off,)?[-0-9.,;e\" µs\u{a0}−]{0,12}\n){0,8}") {
        for Measured { values: runs, .. } in all(&text, &Hints::default()).into_iter().flatten().flat_map(|imported| imported.benchmarks) {
            prop_assert!(runs.off.iter().chain(&runs.on).flatten().all(|value| value.is_finite() && *value >= 0.0));
        }
    }
}
