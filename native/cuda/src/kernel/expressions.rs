//! Types and expressions. Operations on vectors are spelled out, so the prelude needs only scalar ones.

use std::fmt::Debug;

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{
    ArraySize, BinaryOperator, Expression, Function, Handle, Literal, MathFunction, Module,
    RelationalFunction, Scalar, Type, TypeInner, UnaryOperator,
};

/// C++ text, or what could not be printed.
pub type Printed = Result<String, String>;

type Value = Handle<Expression>;

/// The name of a part of the IR, without its fields.
pub fn unsupported(part: &impl Debug) -> String {
    let name: String = format!("{part:?}").chars().take_while(char::is_ascii_alphanumeric).collect();
    format!("`{}`", name.to_lowercase())
}

/// A name that no other has, and that means nothing to C++, whatever a custom operation called the thing.
pub fn identifier(kind: char, index: usize, name: &Option<String>) -> String {
    let name = name.iter().flat_map(|name| name.chars()).filter(|&c| c.is_ascii_alphanumeric() || c == '_');
    format!("{kind}{index}_{}", name.collect::<String>())
}

fn scalar_name(scalar: Scalar) -> Printed {
    match scalar {
        Scalar::U32 => Ok("u32".into()),
        Scalar::I32 => Ok("i32".into()),
        Scalar::F32 => Ok("f32".into()),
        Scalar::BOOL => Ok("bool".into()),
        other => Err(format!("a scalar of {} bytes", other.width)),
    }
}

fn joined(parts: impl IntoIterator<Item = Printed>, separator: &str) -> Printed {
    Ok(parts.into_iter().collect::<Result<Vec<_>, _>>()?.join(separator))
}

/// Where expressions are looked up: in a function, or among the module's constants.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    module: &'a Module,
    info: &'a ModuleInfo,
    given: &'a [&'a str],
    function: Option<(&'a Function, &'a FunctionInfo)>,
    /// Whether no statement has run, so that values have to be computed where they are used.
    is_constant: bool,
}

impl<'a> Scope<'a> {
    pub fn global(module: &'a Module, info: &'a ModuleInfo, given: &'a [&'a str]) -> Self {
        Self { module, info, given, function: None, is_constant: true }
    }

    pub fn within(self, function: &'a Function, info: &'a FunctionInfo) -> Self {
        Self { function: Some((function, info)), is_constant: false, ..self }
    }

    fn expression(self, value: Value) -> &'a Expression {
        &self.function.map_or(&self.module.global_expressions, |(function, _)| &function.expressions)[value]
    }

    fn inner(self, value: Value) -> &'a TypeInner {
        self.function
            .map_or_else(|| &self.info[value], |(_, info)| &info[value].ty)
            .inner_with(&self.module.types)
    }

    pub fn type_name(self, ty: Handle<Type>) -> Printed {
        match &self.module.types[ty] {
            Type { name, inner: TypeInner::Struct { .. } } => Ok(identifier('S', ty.index(), name)),
            Type { inner, .. } => self.inner_name(inner),
        }
    }

    pub fn type_of(self, value: Value) -> Printed {
        let resolution = self.function.map_or_else(|| &self.info[value], |(_, info)| &info[value].ty);
        resolution.handle().map_or_else(|| self.inner_name(self.inner(value)), |ty| self.type_name(ty))
    }

    fn inner_name(self, inner: &TypeInner) -> Printed {
        Ok(match *inner {
            TypeInner::Scalar(scalar) => scalar_name(scalar)?,
            TypeInner::Vector { size, scalar } => {
                format!("wgsl::array<{}, {}>", scalar_name(scalar)?, size as u8)
            }
            TypeInner::Array { base, size: ArraySize::Constant(len), .. } => {
                format!("wgsl::array<{}, {len}>", self.type_name(base)?)
            }
            TypeInner::Pointer { base, .. } => format!("{} &", self.type_name(base)?),
            ref other => return Err(unsupported(other)),
        })
    }

    /// Whether it is kept in a variable. Names and literals are not, nor pointers, which are printed as
    /// what they point to.
    pub fn has_variable(self, value: Value) -> bool {
        !self.is_constant
            && !self.expression(value).needs_pre_emit()
            && self.inner(value).pointer_space().is_none()
    }

    /// The text that stands for a value.
    pub fn value(self, value: Value) -> Printed {
        if self.has_variable(value) { Ok(format!("e{}", value.index())) } else { self.compute(value) }
    }

    /// A variable's first value, which is zero if it has none.
    pub fn initialiser(self, value: Option<Value>) -> Printed {
        value.map_or(Ok("{}".into()), |value| Self { is_constant: true, ..self }.compute(value))
    }

    pub fn call(self, function: Handle<Function>, arguments: &[Value]) -> Printed {
        let name = identifier('f', function.index(), &self.module.functions[function].name);
        Ok(format!("{name}({})", joined(arguments.iter().map(|&argument| self.value(argument)), ", ")?))
    }

    /// The components of a vector, or a scalar alone.
    fn components(self, value: Value) -> Result<Vec<String>, String> {
        let text = self.value(value)?;
        Ok(match *self.inner(value) {
            TypeInner::Vector { size, .. } => {
                (0..size as u8).map(|index| format!("{text}[{index}]")).collect()
            }
            _ => vec![text],
        })
    }

    /// Applies a scalar operation to each component. A scalar operand goes with all of them.
    fn each(self, result: Value, operands: &[Value], operation: impl Fn(&[&str]) -> String) -> Printed {
        let operands =
            operands.iter().map(|&operand| self.components(operand)).collect::<Result<Vec<_>, _>>()?;
        let component = |index: usize| {
            operation(&operands.iter().map(|parts| parts[index % parts.len()].as_str()).collect::<Vec<_>>())
        };
        match *self.inner(result) {
            TypeInner::Vector { size, .. } => {
                self.array(result, (0..size as usize).map(|index| Ok(component(index))))
            }
            _ => Ok(component(0)),
        }
    }

    /// [`Self::each`] for a function of the prelude.
    fn each_by(self, result: Value, operands: &[Value], function: &str) -> Printed {
        self.each(result, operands, |parts| format!("wgsl::{function}({})", parts.join(", ")))
    }

    fn array(self, result: Value, items: impl IntoIterator<Item = Printed>) -> Printed {
        Ok(format!("{}{{{{{}}}}}", self.type_of(result)?, joined(items, ", ")?))
    }

    fn scalar(self, value: Value) -> Result<Scalar, String> {
        self.inner(value).scalar().ok_or_else(|| unsupported(self.inner(value)))
    }

    /// The text that computes a value from its operands.
    pub fn compute(self, value: Value) -> Printed {
        let (module, global) = (self.module, Self::global(self.module, self.info, self.given));
        Ok(match (self.expression(value), self.function) {
            (Expression::Literal(Literal::U32(number)), _) => format!("{number}u"),
            (Expression::Literal(Literal::I32(number)), _) => format!("i32({}u)", number.cast_unsigned()),
            (Expression::Literal(Literal::F32(number)), _) => {
                format!("__uint_as_float({}u)", number.to_bits())
            }
            (Expression::Literal(Literal::Bool(truth)), _) => truth.to_string(),
            (&Expression::ZeroValue(ty), _) => format!("{}{{}}", self.type_name(ty)?),
            (&Expression::Constant(constant), _) => global.compute(module.constants[constant].init)?,
            (&Expression::Override(constant), _) => match &module.overrides[constant] {
                naga::Override { name: Some(name), ty, .. } if self.given.contains(&name.as_str()) => {
                    format!("{}(OVERRIDE_{name})", self.type_name(*ty)?)
                }
                other => global.compute(other.init.ok_or("an override with no value")?)?,
            },
            (&Expression::GlobalVariable(variable), _) => {
                identifier('g', variable.index(), &module.global_variables[variable].name)
            }
            (&Expression::FunctionArgument(index), Some((function, _))) => {
                identifier('a', index as usize, &function.arguments[index as usize].name)
            }
            (&Expression::LocalVariable(variable), Some((function, _))) => {
                identifier('v', variable.index(), &function.local_variables[variable].name)
            }
            (&Expression::Load { pointer }, _) => self.value(pointer)?,
            (&Expression::Access { base, index }, _) => {
                format!("{}[{}]", self.value(base)?, self.value(index)?)
            }
            (&Expression::AccessIndex { base, index }, _) => {
                let whole = match self.inner(base) {
                    TypeInner::Pointer { base, .. } => &module.types[*base].inner,
                    whole => whole,
                };
                match whole {
                    TypeInner::Struct { .. } => format!("{}.m{index}", self.value(base)?),
                    _ => format!("{}[{index}]", self.value(base)?),
                }
            }
            (Expression::Compose { ty, components }, _) => {
                let parts = components.iter().map(|&part| self.value(part));
                match module.types[*ty].inner {
                    TypeInner::Struct { .. } => {
                        format!("{}{{{}}}", self.type_name(*ty)?, joined(parts, ", ")?)
                    }
                    TypeInner::Vector { .. } => self
                        .array(value, components.iter().map(|&part| Ok(self.components(part)?.join(", "))))?,
                    _ => self.array(value, parts)?,
                }
            }
            (&Expression::Splat { value: scalar, .. }, _) => {
                self.each(value, &[scalar], |parts| parts[0].into())?
            }
            (&Expression::Swizzle { size, vector, pattern }, _) => {
                let parts = self.components(vector)?;
                self.array(
                    value,
                    pattern[..size as usize].iter().map(|&part| Ok(parts[part as usize].clone())),
                )?
            }
            (&Expression::Select { condition, accept, reject }, _) => {
                self.each(value, &[condition, accept, reject], |x| {
                    format!("({} ? {} : {})", x[0], x[1], x[2])
                })?
            }
            (&Expression::Relational { fun: RelationalFunction::All, argument }, _) => {
                format!("({})", self.components(argument)?.join(" && "))
            }
            (&Expression::Relational { fun: RelationalFunction::Any, argument }, _) => {
                format!("({})", self.components(argument)?.join(" || "))
            }
            (&Expression::Unary { op, expr }, _) => match op {
                UnaryOperator::Negate => self.each_by(value, &[expr], "negate")?,
                UnaryOperator::LogicalNot => self.each(value, &[expr], |x| format!("(!{})", x[0]))?,
                UnaryOperator::BitwiseNot => self.each(value, &[expr], |x| format!("(~{})", x[0]))?,
            },
            (&Expression::Binary { op, left, right }, _) => self.binary(value, op, [left, right])?,
            (&Expression::Math { fun, arg, arg1, arg2, arg3 }, _) => {
                let operands: Vec<_> = [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect();
                self.each_by(value, &operands, math(fun)?)?
            }
            (&Expression::As { expr, target }, _) => {
                // C++ leaves the values that WGSL saturates undefined.
                if self.scalar(expr)? == Scalar::F32 && matches!(target, Scalar::U32 | Scalar::I32) {
                    return Err("a conversion from a float to an integer".into());
                }
                let name = scalar_name(target)?;
                self.each(value, &[expr], |x| format!("{name}({})", x[0]))?
            }
            (&Expression::Bitcast { expr, .. }, _) => {
                let target = self.scalar(value)?;
                let name =
                    if target == Scalar::F32 { "__uint_as_float".into() } else { scalar_name(target)? };
                self.each(value, &[expr], |x| format!("{name}(wgsl::bits({}))", x[0]))?
            }
            (other, _) => return Err(unsupported(other)),
        })
    }

    fn binary(self, value: Value, operator: BinaryOperator, operands: [Value; 2]) -> Printed {
        use BinaryOperator::*;
        let (scalar, call) = (self.scalar(value)?, |function| self.each_by(value, &operands, function));
        let name = scalar_name(scalar)?;
        let infix =
            |symbol: &str| self.each(value, &operands, |x| format!("{name}({} {symbol} {})", x[0], x[1]));
        match operator {
            Add => call("add"),
            Subtract => call("subtract"),
            Multiply => call("multiply"),
            Divide => call("divide"),
            Modulo if scalar == Scalar::F32 => Err("the remainder of floats".into()),
            Modulo => call("modulo"),
            ShiftLeft => call("shift_left"),
            ShiftRight => call("shift_right"),
            Equal => infix("=="),
            NotEqual => infix("!="),
            Less => infix("<"),
            LessEqual => infix("<="),
            Greater => infix(">"),
            GreaterEqual => infix(">="),
            And => infix("&"),
            ExclusiveOr => infix("^"),
            InclusiveOr => infix("|"),
            LogicalAnd => infix("&&"),
            LogicalOr => infix("||"),
        }
    }
}

/// The prelude's name for a built-in function.
fn math(function: MathFunction) -> Result<&'static str, String> {
    Ok(match function {
        MathFunction::Abs => "absolute",
        MathFunction::Min => "least",
        MathFunction::Max => "greatest",
        MathFunction::Clamp => "clamp",
        MathFunction::CountLeadingZeros => "count_leading_zeros",
        MathFunction::CountOneBits => "count_one_bits",
        MathFunction::FirstLeadingBit => "first_leading_bit",
        other => return Err(unsupported(&other)),
    })
}
