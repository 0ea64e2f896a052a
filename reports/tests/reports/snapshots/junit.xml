<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="flagcost" tests="3" skipped="0" failures="1" errors="1">
    <testsuite name="nightly" tests="1" skipped="0" errors="1" failures="0">
        <testcase name="comparison" classname="nightly.comparison">
            <error message="flag on: the build failed: `cargo bench` exited with code 101">error[E0554]: `#![feature]` may not be used on the stable release channel
  |
  |
  |
  |
  |
  |
  |
  |</error>
        </testcase>
    </testsuite>
    <testsuite name="tracing" tests="2" skipped="0" errors="0" failures="1">
        <testcase name="quiet/1 (time)" classname="tracing.bench">
            <system-out>off 100 ns, on 100 ns, change 0.0%, interval [-1.0%, +1.0%], difference 0 ns, budget 2%, verdict within</system-out>
        </testcase>
        <testcase name="parse::a_rather_long_name::with_arguments/1048576 (time)" classname="tracing.bench">
            <failure message="off 100 ns, on 164 ns, change +64.0%, interval [+63.0%, +65.0%], difference +64 ns, budget 2%, verdict over"/>
            <system-out>off 100 ns, on 164 ns, change +64.0%, interval [+63.0%, +65.0%], difference +64 ns, budget 2%, verdict over</system-out>
        </testcase>
    </testsuite>
</testsuites>
