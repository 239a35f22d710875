//! The options of a call and of joining, for bindings in languages that pass them by name.
//!
//! This file is the only place that lists and checks them. A binding says how its [`Language`] spells names
//! and counts time, and passes each value as a serde [`Deserializer`], or as `None` if it is null. That leaves
//! the default, but the name must still be known. Whether a call suits its group and its
//! buffers is checked later, by the planner, as it is for Rust.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use strum::{IntoStaticStr, VariantArray};

use crate::algorithms::Algorithm;
use crate::arithmetic::{CustomOp, DType, Op, Operator, Wire};
use crate::preferences::Preferences;
use crate::wire::Joining;
use crate::{Collective, Rank, ReducedOn, Request};

/// Why an option or an argument is refused. Names are in the caller's spelling.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum OptionError {
    #[error("the options cannot have {name:?}, only {}", known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("`{name}` must be {expected}")]
    Invalid { name: String, expected: String },
    #[error("{given:?} is not {what}; `{name}` must be one of {choices}")]
    NoSuchChoice { name: String, given: String, what: &'static str, choices: String },
    #[error("{collective} takes no `{name}`")]
    Misplaced { name: String, collective: Collective },
    #[error("only a sum can be scaled")]
    NotASum,
}

type Result<T> = std::result::Result<T, OptionError>;

/// A binding's conventions.
#[derive(Clone, Copy, Debug)]
pub struct Language {
    /// Whether it writes `minSize` for `min_size`.
    pub is_camel_case: bool,
    /// The name of its unit of time, and how many of those make a second.
    pub time_unit: (&'static str, f64),
    /// Options of a call that the binding reads itself.
    pub own_call_options: &'static [&'static str],
    /// Options of joining that the binding reads itself.
    pub own_join_options: &'static [&'static str],
}

impl Language {
    /// The conventions of the npm package.
    pub const JAVASCRIPT: Self = Self {
        is_camel_case: true,
        time_unit: ("milliseconds", 1e3),
        own_call_options: &["signal"],
        own_join_options: &["signal", "device"],
    };

    /// The conventions of the Python package.
    pub const PYTHON: Self = Self {
        is_camel_case: false,
        time_unit: ("seconds", 1.0),
        own_call_options: &[],
        own_join_options: &[],
    };

    /// The names of a call's options.
    pub fn call_options(&self) -> Vec<String> {
        self.list(CallOption::VARIANTS, self.own_call_options)
    }

    /// The names of the options of joining.
    pub fn join_options(&self, is_elastic: bool) -> Vec<String> {
        self.list(JoinOption::all(is_elastic), self.own_join_options)
    }

    /// Reads a deadline that is not among other options.
    pub fn deadline<'de>(&self, value: impl Deserializer<'de>) -> Result<Duration> {
        Given { name: "deadline", value }.duration(self)
    }

    /// Spells a name that is given in snake case.
    pub fn spell(&self, name: &str) -> String {
        let mut spelled = name.to_owned();
        while let Some(index) = spelled.find('_').filter(|_| self.is_camel_case) {
            spelled.remove(index);
            spelled.get_mut(index..=index).map(str::make_ascii_uppercase);
        }
        spelled
    }

    fn list<T: Copy + Into<&'static str>>(&self, options: &[T], own: &[&str]) -> Vec<String> {
        let names = options.iter().map(|&option| option.into());
        own.iter().copied().chain(names).map(|name| self.spell(name)).collect()
    }

    fn find<T: Copy + Into<&'static str>>(&self, options: &[T], name: &str) -> Option<T> {
        let is_named =
            |known: &str| if self.is_camel_case { self.spell(known) == name } else { known == name };
        options.iter().copied().find(|&option| is_named(option.into()))
    }
}

/// What a binding's methods take by position.
#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Argument {
    Op,
    /// The source of a custom operation, whose name is then `op`.
    Wgsl,
    Root,
    Peer,
    Tag,
}

#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum CallOption {
    Deadline,
    Wire,
    Algorithm,
    Channels,
    Scale,
    Counts,
    ReceiveCounts,
}

/// Makes a [`Request`] of named values.
pub struct CallOptions {
    language: &'static Language,
    request: Request,
    op: Option<String>,
    wgsl: Option<String>,
    scale: Option<f64>,
}

impl CallOptions {
    /// A call with nothing set.
    pub fn new(language: &'static Language, collective: Collective) -> Self {
        Self { language, request: Request::new(collective), op: None, wgsl: None, scale: None }
    }

    /// Sets `op`, `wgsl`, `root`, `peer` or `tag`, or else an option.
    pub fn set_argument<'de>(&mut self, name: &str, value: Option<impl Deserializer<'de>>) -> Result<()> {
        let Some(argument) = self.language.find(Argument::VARIANTS, name) else {
            return self.set(name, value);
        };
        let Some(value) = value else { return Ok(()) };
        let (given, collective) = (Given { name, value }, self.request.collective);
        match argument {
            Argument::Op if collective.reduces() => self.op = Some(given.read("the name of an operation")?),
            Argument::Wgsl if collective.reduces() => self.wgsl = Some(given.read(TEXT)?),
            Argument::Root if collective.has_root() => self.request.root = Some(given.read(WHOLE)?),
            Argument::Peer if collective.is_message() => self.request.root = Some(given.read(WHOLE)?),
            Argument::Tag if collective.is_message() => {
                self.request.tag = given.read("a whole number below 2^32")?;
            }
            _ => return Err(OptionError::Misplaced { name: name.into(), collective }),
        }
        Ok(())
    }

    /// Sets an option.
    pub fn set<'de>(&mut self, name: &str, value: Option<impl Deserializer<'de>>) -> Result<()> {
        let (language, request) = (self.language, &mut self.request);
        let Some(option) = language.find(CallOption::VARIANTS, name) else {
            return check_known(name, language.call_options());
        };
        let Some(given) = value.map(|value| Given { name, value }) else { return Ok(()) };
        match option {
            CallOption::Deadline => request.deadline = Some(given.duration(language)?),
            CallOption::Wire => request.wire = given.choice("a wire format", Wire::VARIANTS)?,
            CallOption::Algorithm => request.algorithm = Some(given.algorithm()?),
            CallOption::Channels => request.channels = Some(given.channels()?),
            CallOption::Scale => self.scale = Some(given.read("a number")?),
            CallOption::Counts => request.counts = Some(given.read(WHOLES)?),
            CallOption::ReceiveCounts => request.receive_counts = Some(given.read(WHOLES)?),
        }
        Ok(())
    }

    /// The request, for elements of `dtype`.
    ///
    /// After an error here or above, a binding still makes the call, with buffers that refuse to be lent. The
    /// call then takes its number, so that this rank's next call is never matched with the others' present one.
    pub fn into_request(self, dtype: DType) -> Result<Request> {
        let operator = match (self.op, self.wgsl) {
            (None, _) => None,
            (Some(name), Some(source)) => Some(Operator::Custom(CustomOp::wgsl(&name, dtype, &source))),
            (Some(name), None) => Some(choose("op", name, "an operation", &NAMED_OPS)?.into()),
        };
        let operator = match (operator, self.scale) {
            (operator, None) => operator,
            (Some(Operator::BuiltIn(Op::Sum)), Some(factor)) => Some(Op::ScaledSum(factor).into()),
            _ => return Err(OptionError::NotASum),
        };
        Ok(Request { operator, ..self.request })
    }
}

#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum JoinOption {
    Name,
    Rank,
    Size,
    Deadline,
    Insecure,
    Kernels,
    Algorithm,
    Channels,
    Reproducible,
    // From here on they are for elastic groups only.
    MinSize,
    Source,
    Steps,
}

impl JoinOption {
    fn all(is_elastic: bool) -> &'static [Self] {
        if is_elastic { Self::VARIANTS } else { &Self::VARIANTS[..Self::MinSize as usize] }
    }
}

/// The options of joining that a caller has given. The others keep their defaults, or what the environment says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`webccl::Settings` and `Preferences` explain their namesakes")]
pub struct JoinOptions {
    pub name: Option<String>,
    pub rank: Option<Rank>,
    pub size: Option<usize>,
    pub deadline: Option<Duration>,
    pub insecure: Option<bool>,
    pub kernels: Option<ReducedOn>,
    pub algorithm: Option<Algorithm>,
    pub channels: Option<u8>,
    pub reproducible: Option<bool>,
    /// An elastic group always has one, and no other has.
    pub min_size: Option<usize>,
    pub source: Option<bool>,
    pub steps: Option<u64>,
}

impl JoinOptions {
    /// No option is set, except that an elastic group's minimum size is 1.
    pub fn new(is_elastic: bool) -> Self {
        Self { min_size: is_elastic.then_some(1), ..Self::default() }
    }

    /// Sets an option.
    pub fn set<'de>(
        &mut self,
        language: &Language,
        name: &str,
        value: Option<impl Deserializer<'de>>,
    ) -> Result<()> {
        let is_elastic = self.min_size.is_some();
        let Some(option) = language.find(JoinOption::all(is_elastic), name) else {
            return check_known(name, language.join_options(is_elastic));
        };
        let Some(given) = value.map(|value| Given { name, value }) else { return Ok(()) };
        match option {
            JoinOption::Name => self.name = Some(given.read(TEXT)?),
            JoinOption::Rank => self.rank = Some(given.read(WHOLE)?),
            JoinOption::Size => self.size = Some(given.read(WHOLE)?),
            JoinOption::Deadline => self.deadline = Some(given.duration(language)?),
            JoinOption::Insecure => self.insecure = Some(given.read(FLAG)?),
            JoinOption::Kernels => {
                self.kernels = Some(given.choice("a place to reduce", ReducedOn::VARIANTS)?);
            }
            JoinOption::Algorithm => self.algorithm = Some(given.algorithm()?),
            JoinOption::Channels => self.channels = Some(given.channels()?),
            JoinOption::Reproducible => self.reproducible = Some(given.read(FLAG)?),
            JoinOption::MinSize => self.min_size = Some(given.read(WHOLE)?),
            JoinOption::Source => self.source = Some(given.read(FLAG)?),
            JoinOption::Steps => self.steps = Some(given.read(WHOLE)?),
        }
        Ok(())
    }

    /// `defaults`, with the options that concern the planner.
    pub fn preferences(&self, mut defaults: Preferences) -> Preferences {
        defaults.algorithm = self.algorithm.or(defaults.algorithm);
        defaults.channels = self.channels.or(defaults.channels);
        defaults.reproducible = self.reproducible.unwrap_or(defaults.reproducible);
        defaults
    }

    /// What a rank with no other settings tells the hub.
    pub fn joining(&self) -> Joining {
        Joining {
            rank: self.rank,
            size: self.size,
            name: self.name.clone().unwrap_or_default(),
            preferences: self.preferences(Preferences::default()),
            min_size: self.min_size,
            is_source: self.source.unwrap_or_default(),
            steps: self.steps.unwrap_or_default(),
            ..Joining::default()
        }
    }
}

const TEXT: &str = "a string";
const FLAG: &str = "true or false";
const WHOLE: &str = "a whole number";
const WHOLES: &str = "a list of whole numbers";
const NAMED_OPS: [Op; 8] = [Op::Sum, Op::Prod, Op::Min, Op::Max, Op::Avg, Op::And, Op::Or, Op::Xor];

/// A value that the caller has given, with the name for its errors.
struct Given<'a, D> {
    name: &'a str,
    value: D,
}

impl<'de, D: Deserializer<'de>> Given<'_, D> {
    fn read<T: Deserialize<'de>>(self, expected: &str) -> Result<T> {
        self.read_if(expected, |_| true)
    }

    fn read_if<T: Deserialize<'de>>(self, expected: impl Display, is_valid: fn(&T) -> bool) -> Result<T> {
        let invalid = || OptionError::Invalid { name: self.name.into(), expected: expected.to_string() };
        T::deserialize(self.value).ok().filter(is_valid).ok_or_else(invalid)
    }

    fn choice<T: FromStr + Display>(self, what: &'static str, choices: &[T]) -> Result<T> {
        choose(self.name, self.read(TEXT)?, what, choices)
    }

    fn algorithm(self) -> Result<Algorithm> {
        self.choice("an algorithm", Algorithm::VARIANTS)
    }

    fn channels(self) -> Result<u8> {
        self.read_if("from 1 to 16", |channels| (1..=16).contains(channels))
    }

    /// Infinity is no limit.
    fn duration(self, language: &Language) -> Result<Duration> {
        let (unit, per_second) = language.time_unit;
        let time: f64 = self.read_if(format_args!("a positive number of {unit}"), |&time| time > 0.0)?;
        Ok(Duration::try_from_secs_f64(time / per_second).unwrap_or(Duration::MAX))
    }
}

fn choose<T: FromStr + Display>(name: &str, given: String, what: &'static str, choices: &[T]) -> Result<T> {
    given.parse().map_err(|_| {
        let choices = choices.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
        OptionError::NoSuchChoice { name: name.into(), given, what, choices }
    })
}

/// A name that is none of this file's may still be one that the binding reads itself.
fn check_known(name: &str, known: Vec<String>) -> Result<()> {
    if known.iter().any(|known| known == name) {
        return Ok(());
    }
    Err(OptionError::Unknown { name: name.into(), known })
}
