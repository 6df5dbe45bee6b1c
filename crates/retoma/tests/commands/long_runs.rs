//! Batches of any length.

use crate::support::Sandbox;

fn peak_kib_for(rows: usize) -> u64 {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", format!("id,name\n{}", format!("1,{}\n", "x".repeat(200)).repeat(rows)));
    let flow = "steps: [{for_each: {rows: rows.csv, steps: [{set: {last: '{item.id}'}}]}, save: batch}, {read: /proc/self/status}]";
    let result = sandbox.run(flow).expect(0, &[]).json();
    assert_eq!(result["vars"]["batch"]["total"], rows);
    let (_, peak) = result["output"]["value"].as_str().unwrap().split_once("VmHWM:").unwrap();
    peak.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_hundred_thousand_laps_need_no_setting_and_no_more_memory() {
    let (few, many) = (peak_kib_for(10_000), peak_kib_for(100_000));
    // The further rows are 18 MB of text.
    assert!(many < few + 16_000, "{few} KiB, then {many} KiB");
}
