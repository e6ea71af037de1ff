//! Semantic versions and ranges.

use weir_expr::range::Range;

use super::Param::{Object as Of, Text};
use super::{Args, Function, function};
use crate::value::IntType;
use crate::{Object, Result, Semver, Value, budget};

const TYPE: &str = "*semver.Version";

pub(super) const FUNCTIONS: &[Function] = &[
    function("semver", &[Text], |a| Ok(Value::object(version(a, 0)?))),
    function("semverCompare", &[Text, Text], |a| {
        budget::spend(a.text(0).len())?;
        let range = a.str(0).parse::<Range>().map_err(|error| error.to_string())?;
        Ok(version(a, 1)?.is_in(&range).into())
    }),
];

fn version(args: Args, index: usize) -> Result<Semver> {
    let text = args.str(index);
    Ok(Semver::parse(&text).ok_or_else(|| format!("{text:.64?} is not a semantic version"))?)
}

impl Semver {
    /// The next version at a place: 0 for major, 1 for minor, 2 for patch.
    fn next(&self, place: usize) -> Self {
        let mut numbers = self.numbers;
        // The release that follows a pre-release has its numbers.
        let step = u64::from(place < 2 || self.prerelease.is_empty());
        numbers[place] = numbers[place].saturating_add(step);
        numbers[place + 1..].fill(0);
        Self {
            numbers,
            prerelease: String::new(),
            build: String::new(),
            original: self.original.clone(),
        }
    }

    /// The version after a change, which is written out afresh.
    fn changed(mut self) -> Result<Value> {
        self.precedence().ok_or("the label is not valid in a version")?;
        self.original = format!("{}{self}", if self.original.starts_with('v') { "v" } else { "" });
        Ok(Value::object(self))
    }
}

impl Object for Semver {
    fn type_name(&self) -> &'static str {
        TYPE
    }

    fn call(&self, method: &str, args: &[Value]) -> Result<Option<Value>> {
        let number = |place: usize| Value::Int(self.numbers[place] as i64, IntType::Uint64);
        let label = || Args::check(args, &[Text]).map(|args| args.str(0).into_owned());
        let order = || {
            let args = Args::check(args, &[Of(TYPE)])?;
            Result::<_>::Ok(self.precedence().cmp(&args[0].as_object().and_then(Self::precedence)))
        };
        Ok(Some(match method {
            "Major" => number(0),
            "Minor" => number(1),
            "Patch" => number(2),
            "Prerelease" => self.prerelease.as_str().into(),
            "Metadata" => self.build.as_str().into(),
            "Original" => self.original.as_str().into(),
            "String" => self.to_string().into(),
            "IncMajor" => self.next(0).changed()?,
            "IncMinor" => self.next(1).changed()?,
            "IncPatch" => self.next(2).changed()?,
            "SetPrerelease" => Self { prerelease: label()?, ..self.clone() }.changed()?,
            "SetMetadata" => Self { build: label()?, ..self.clone() }.changed()?,
            "Compare" => Value::int(order()? as i64),
            "Equal" => order()?.is_eq().into(),
            "LessThan" => order()?.is_lt().into(),
            "LessThanEqual" => order()?.is_le().into(),
            "GreaterThan" => order()?.is_gt().into(),
            "GreaterThanEqual" => order()?.is_ge().into(),
            _ => return Ok(None),
        }))
    }

    fn text(&self) -> Option<String> {
        Some(self.to_string())
    }

    fn encoded(&self) -> Option<Value> {
        Some(self.to_string().into())
    }
}
