//! Whole charts. In `charts.txt` a case opens with `== name`. Each `$` line gives the flags of a
//! run that must print what Helm prints, and each `!` line those of a run that both must refuse.
//! Files open with `-- path`. Every chart also prints its values.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::Folder;

impl Folder {
    /// A `Chart.yaml` that gives no name gets one, and a version.
    fn add(&self, path: &str, content: &str) {
        let Some(chart) = path.strip_suffix("Chart.yaml") else { return self.write(path, content) };
        let name = chart.rsplit('/').nth(1).unwrap_or("top");
        let head = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
        self.write(path, if content.starts_with("name:") { String::new() } else { head } + content);
        self.write(&format!("{chart}templates/values.yaml"), "values: {{ toJson .Values }}\n");
    }
}

#[test]
fn every_chart_gives_what_it_gives_in_helm() {
    for case in include_str!("charts.txt").split("== ").skip(1) {
        let mut sections = case.split("\n-- ");
        let (name, runs) = sections.next().unwrap().split_once('\n').unwrap();
        let folder = Folder::new();
        folder.add("Chart.yaml", "");
        for (path, content) in sections.map(|file| file.split_once('\n').unwrap_or((file, ""))) {
            folder.add(path, &format!("{content}\n"));
        }
        for run in runs.lines() {
            match folder.both(&run.split(' ').skip(1).collect::<Vec<_>>()) {
                [Ok(ours), Ok(theirs)] if run.starts_with('$') && ours == theirs => {}
                [Err(_), Err(_)] if run.starts_with('!') => {}
                [ours, theirs] => panic!("{name}: {run}\nWeir: {ours:?}\nHelm: {theirs:?}"),
            }
        }
    }
}

/// Few keys, so that the values of different charts meet.
fn random_table(random: &mut Rng, depth: usize) -> Map<String, Value> {
    let entry = |key: &str| {
        let value = match random.u8(..8) {
            0 | 1 => return None,
            2 => Value::Null,
            3 => json!([random.u8(..)]),
            4..7 if depth > 0 => random_table(random, depth - 1).into(),
            _ => random.u8(..).into(),
        };
        Some((key.to_owned(), value))
    };
    ["a", "b"].into_iter().filter_map(entry).collect()
}

fn random_values(random: &mut Rng, subcharts: &[&str]) -> Value {
    let mut values = random_table(random, 2);
    if random.bool() {
        values.insert("global".into(), random_table(random, 3).into());
    }
    if let Some((next, deeper)) = subcharts.split_first().filter(|_| random.u8(..4) > 0) {
        values.insert((*next).into(), random_values(random, deeper));
    }
    values.into()
}

#[test]
fn random_values_nulls_and_globals_merge_as_they_do_in_helm() {
    let names = ["sub", "deep"];
    for seed in 0..30 {
        let (folder, random) = (Folder::new(), &mut Rng::with_seed(seed));
        for (depth, chart) in ["", "charts/sub/", "charts/sub/charts/deep/"].into_iter().enumerate()
        {
            let imports =
                if random.bool() { json!([{"child": "a", "parent": "b"}]) } else { json!([]) };
            let need = names.get(depth).filter(|_| random.u8(..4) > 0);
            let need =
                need.map(|name| json!([{"name": name, "version": "*", "import-values": imports}]));
            folder.add(&format!("{chart}Chart.yaml"), &format!("dependencies: {}", json!(need)));
            let values = random_values(random, &names[depth..]);
            folder.write(&format!("{chart}values.yaml"), values.to_string());
        }
        folder.write("given.yaml", random_values(random, &names).to_string());
        let [ours, theirs] = folder.both(&["-f", "given.yaml"]).map(Result::unwrap);
        assert_eq!(ours, theirs, "seed {seed}");
    }
}
