//! The options that core checks for all bindings, and that each binding declares the same as core has.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use webccl::{Collective, DType, Error, Group, Op, Operator, Request, Settings, testing};
use webccl_core::options::{CallOptions, JoinOptions, Language, OptionError};
use webccl_tests::process::repository;

const JAVASCRIPT: &Language = &Language::JAVASCRIPT;
const PYTHON: &Language = &Language::PYTHON;

type Names = BTreeSet<String>;

/// The lines of a source file that follow the one with `opening`.
fn lines_after(path: &str, opening: &str) -> impl Iterator<Item = String> + use<> {
    let source = std::fs::read_to_string(repository().join(path)).unwrap();
    let (_, rest) = source.split_once(opening).unwrap_or_else(|| panic!("{path} has no {opening:?}"));
    rest.lines().skip(1).map(String::from).collect::<Vec<_>>().into_iter()
}

/// The properties of a JSDoc type.
fn properties(file: &str, name: &str) -> Names {
    lines_after(&format!("web/js/lib/{file}"), &format!("@typedef {{object}} {name}"))
        .take_while(|line| line.contains("@property"))
        .map(|line| line.split_once("} ").unwrap().1.split(' ').next().unwrap().replace(['[', ']'], ""))
        .collect()
}

/// The fields and methods that a Python class itself declares.
fn attributes(file: &str, name: &str) -> Names {
    let attribute = |line: String| {
        let line = line.strip_prefix("    ")?;
        let (name, _) =
            line.strip_prefix("def ").map_or(line.split_once(": "), |rest| rest.split_once('('))?;
        name.chars().all(|letter| letter.is_ascii_lowercase() || letter == '_').then(|| name.to_owned())
    };
    lines_after(&format!("native/python/package/webccl/{file}"), &format!("class {name}"))
        .take_while(|line| line.is_empty() || line.starts_with(' '))
        .filter_map(attribute)
        .collect()
}

#[test]
fn each_binding_declares_the_options_that_core_has() {
    let names = Names::from_iter;
    assert_eq!(properties("arguments.js", "CallOptions"), names(JAVASCRIPT.call_options()));
    let joining = properties("webccl.js", "JoinOptions");
    assert_eq!(joining, names(JAVASCRIPT.join_options(false)));
    assert_eq!(&joining | &properties("webccl.js", "ElasticOptions"), names(JAVASCRIPT.join_options(true)));

    // Python has a few as parameters of the methods that they suit.
    let counts = names(vec!["counts".into(), "receive_counts".into()]);
    assert_eq!(&attributes("_options.py", "Options") | &counts, names(PYTHON.call_options()));
    let mut joining = attributes("_options.py", "JoinOptions");
    assert_eq!(joining, names(PYTHON.join_options(false)));
    joining.insert("min_size".into());
    assert_eq!(&joining | &attributes("_options.py", "ElasticOptions"), names(PYTHON.join_options(true)));
}

#[test]
fn each_binding_declares_the_statistics_that_core_has() {
    let stats = testing::run(1, async |group| group.barrier().await.unwrap());
    let fields: Names = json!(stats[0]).as_object().unwrap().keys().cloned().collect();
    assert_eq!(properties("group.js", "Stats"), fields);
    let python = attributes("_native.pyi", "Stats");
    assert_eq!(python.iter().map(|name| JAVASCRIPT.spell(name)).collect::<Names>(), fields);
}

fn request(
    language: &'static Language,
    collective: Collective,
    values: Value,
) -> Result<Request, OptionError> {
    let mut options = CallOptions::new(language, collective);
    for (name, value) in values.as_object().unwrap() {
        options.set_argument(name, Some(value).filter(|value| !value.is_null()))?;
    }
    options.into_request(DType::F32)
}

#[test]
fn each_language_keeps_its_spelling_and_units() {
    for (language, values) in [
        (JAVASCRIPT, json!({ "deadline": 1500, "receiveCounts": [1, 2], "wire": null, "signal": {} })),
        (PYTHON, json!({ "deadline": 1.5, "receive_counts": [1, 2], "wire": null })),
    ] {
        let request = request(language, Collective::AllToAll, values).unwrap();
        assert_eq!(request.deadline, Some(Duration::from_millis(1500)));
        assert_eq!(request.receive_counts, Some(vec![1, 2]));
    }
    for (language, name) in [(JAVASCRIPT, "receive_counts"), (PYTHON, "receiveCounts"), (PYTHON, "signal")] {
        let error = request(language, Collective::AllToAll, json!({ name: null })).unwrap_err();
        assert!(matches!(error, OptionError::Unknown { .. }), "{error}");
    }
    let scaled = request(PYTHON, Collective::AllReduce, json!({ "op": "sum", "scale": 2 })).unwrap();
    assert!(matches!(scaled.operator, Some(Operator::BuiltIn(Op::ScaledSum(2.0)))));
}

#[test]
fn a_bad_option_is_refused_alike_in_every_language() {
    use Collective::{AllGather, AllReduce, Broadcast, Send};
    for language in [JAVASCRIPT, PYTHON] {
        for (collective, values, cause) in [
            (Send, json!({ "tag": 1_u64 << 32 }), "`tag` must be a whole number below 2^32"),
            (Send, json!({ "peer": -1 }), "`peer` must be a whole number"),
            (Broadcast, json!({ "root": 0.5 }), "`root` must be a whole number"),
            (Broadcast, json!({ "scale": 2 }), "only a sum can be scaled"),
            (AllReduce, json!({ "op": "max", "scale": 2 }), "only a sum can be scaled"),
            (AllReduce, json!({ "root": 1 }), "all-reduce takes no `root`"),
            (
                AllReduce,
                json!({ "wire": "f8" }),
                "\"f8\" is not a wire format; `wire` must be one of exact, bf16",
            ),
            (AllReduce, json!({ "channels": 17 }), "`channels` must be from 1 to 16"),
            (AllReduce, json!({ "deadline": 0 }), "`deadline` must be a positive number of "),
            (AllGather, json!({ "counts": [1, "2"] }), "`counts` must be a list of whole numbers"),
        ] {
            let error = request(language, collective, values).unwrap_err().to_string();
            assert!(error.starts_with(cause), "{error}");
        }
    }
}

#[test]
fn options_of_joining_override_only_what_they_name() {
    let mut options = JoinOptions::new(false);
    options.set(PYTHON, "reproducible", Some(json!(false))).unwrap();
    options.set(PYTHON, "channels", Some(json!(3))).unwrap();
    assert!(matches!(options.set(PYTHON, "steps", Some(json!(1))), Err(OptionError::Unknown { .. })));

    let mut settings = Settings::default();
    (settings.name, settings.preferences.reproducible) = (Some("kept".into()), true);
    let Settings { name, preferences, .. } = settings.with_options(options);
    assert_eq!(
        (name.as_deref(), preferences.reproducible, preferences.channels),
        (Some("kept"), false, Some(3))
    );
}

#[test]
fn a_rank_that_expects_others_does_not_run_alone() {
    for place in [(Some(1), None), (None, Some(2))] {
        let mut settings = Settings::default();
        (settings.rank, settings.size) = place;
        assert!(matches!(pollster::block_on(Group::with_settings(settings)), Err(Error::Setup(_))));
    }
}

#[test]
fn a_handles_deadline_holds_for_its_sub_groups() {
    let errors = testing::run(2, async |mut group| {
        if group.rank() == 1 {
            return group.receive(&mut [0], 0, 0).await.unwrap_err();
        }
        group.set_deadline(Some(Duration::from_millis(100)));
        // In the background, so that the two ranks do not count as deadlocked.
        let mut barrier = group.subgroup("both", &[0, 1]).unwrap().barrier().start();
        std::future::poll_fn(|context| barrier.poll_idle(context)).await.unwrap_err().into()
    });
    assert!(matches!(errors[0], Error::Deadline { .. }) && errors[0].rank() == Some(1), "{errors:?}");
}

#[test]
fn the_barrier_of_a_sync_matches_no_ordinary_barrier() {
    let errors = testing::run(2, async |group| {
        let request = Request { is_sync: group.rank() == 0, ..Request::new(Collective::Barrier) };
        group.call(request, Vec::<u8>::new()).await.unwrap_err().to_string()
    });
    assert!(
        errors[0].contains("rank 0 called sync") && errors[0].contains("rank 1 called barrier"),
        "{errors:?}"
    );
}
