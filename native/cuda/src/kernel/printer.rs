//! Prints naga's IR as CUDA C++: the subset that the kernels use. An error names what is outside it.
//!
//! The module becomes a struct, of which each thread has one: its variables are the fields and its
//! functions the methods. Every value gets a variable at the top of its function, and is computed where
//! naga says, so the order of loads, stores and calls is the WGSL's.

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{AddressSpace, Binding, Block, BuiltIn, Function, Module, Statement, TypeInner};

use super::Source;
use super::expressions::{Printed, Scope, identifier, unsupported};

/// Prints the module's first entry point. The overrides that are `given` are read from macros.
pub fn print(module: &Module, info: &ModuleInfo, given: &[&str]) -> Printed {
    let (global, entry) = (Scope::global(module, info, given), &module.entry_points[0]);
    let mut out = Lines { text: include_str!("prelude.cuh").into(), depth: 0, loops: 0 };
    for (handle, ty) in module.types.iter() {
        if let TypeInner::Struct { members, .. } = &ty.inner {
            out.open(format!("struct {}", global.type_name(handle)?));
            for (index, member) in members.iter().enumerate() {
                out.line(format!("{} m{index};", global.type_name(member.ty)?));
            }
            out.close("};");
        }
    }

    out.open("struct Invocation");
    let mut fields = Vec::new();
    for (handle, variable) in module.global_variables.iter() {
        let name = identifier('g', handle.index(), &variable.name);
        let (ty, value) = match variable.space {
            AddressSpace::Storage { .. } if variable.name.as_deref() == Some("work") => {
                ("wgsl::storage".into(), "{work, words}".into())
            }
            AddressSpace::Private => (global.type_name(variable.ty)?, global.initialiser(variable.init)?),
            space => return Err(format!("a variable in {}", unsupported(&space))),
        };
        out.line(format!("{ty} {name};"));
        fields.push(value);
    }
    for (handle, function) in module.functions.iter() {
        out.function(global, &identifier('f', handle.index(), &function.name), function, &info[handle])?;
    }
    out.function(global, "run", &entry.function, info.get_entry_point(0))?;
    out.close("};");

    let ([threads, 1, 1], None) = (entry.workgroup_size, entry.workgroup_size_overrides) else {
        return Err("a workgroup size that is not one constant".into());
    };
    let arguments = entry.function.arguments.iter().map(|argument| match &argument.binding {
        Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => Ok("{{blockIdx.x, 0, 0}}"),
        Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)) => Ok("threadIdx.x"),
        binding => Err(format!("the input {binding:?}")),
    });
    let name = Source::ENTRY_POINT.to_string_lossy();
    out.open(format!(
        "extern \"C\" __global__ void __launch_bounds__({threads}) {name}(u32 *work, u32 words)"
    ));
    out.line(format!("Invocation invocation = {{{}}};", fields.join(", ")));
    out.line(format!("invocation.run({});", arguments.collect::<Result<Vec<_>, _>>()?.join(", ")));
    out.close("}");
    Ok(out.text)
}

struct Lines {
    text: String,
    depth: usize,
    /// Loops printed so far, which numbers their labels.
    loops: usize,
}

impl Lines {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend(["    ".repeat(self.depth).as_str(), line.as_ref(), "\n"]);
    }

    fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()));
        self.depth += 1;
    }

    fn close(&mut self, tail: impl AsRef<str>) {
        self.depth -= 1;
        self.line(tail);
    }

    fn function(
        &mut self,
        global: Scope,
        name: &str,
        function: &Function,
        info: &FunctionInfo,
    ) -> Result<(), String> {
        let scope = global.within(function, info);
        let result =
            function.result.as_ref().map_or(Ok("void".into()), |result| scope.type_name(result.ty))?;
        let parameters = function.arguments.iter().enumerate().map(|(index, argument)| {
            Ok(format!("{} {}", scope.type_name(argument.ty)?, identifier('a', index, &argument.name)))
        });
        let parameters = parameters.collect::<Result<Vec<_>, String>>()?.join(", ");
        self.open(format!("FUNCTION {result} {name}({parameters})"));
        for (handle, local) in function.local_variables.iter() {
            let (ty, name) = (scope.type_name(local.ty)?, identifier('v', handle.index(), &local.name));
            self.line(format!("{ty} {name} = {};", scope.initialiser(local.init)?));
        }
        for (handle, _) in function.expressions.iter().filter(|&(handle, _)| scope.has_variable(handle)) {
            self.line(format!("{} {};", scope.type_of(handle)?, scope.value(handle)?));
        }
        self.block(scope, &function.body, 0)?;
        self.close("}");
        Ok(())
    }

    /// `innermost` is the number of the loop that `continue` belongs to.
    fn block(&mut self, scope: Scope, block: &Block, innermost: usize) -> Result<(), String> {
        for statement in block {
            match statement {
                Statement::Emit(range) => {
                    for handle in range.clone().filter(|&handle| scope.has_variable(handle)) {
                        self.line(format!("{} = {};", scope.value(handle)?, scope.compute(handle)?));
                    }
                }
                Statement::Block(inner) => self.block(scope, inner, innermost)?,
                Statement::If { condition, accept, reject } => {
                    self.open(format!("if ({})", scope.value(*condition)?));
                    self.block(scope, accept, innermost)?;
                    if !reject.is_empty() {
                        self.depth -= 1;
                        self.open("} else");
                        self.block(scope, reject, innermost)?;
                    }
                    self.close("}");
                }
                Statement::Loop { body, continuing, break_if } => {
                    self.loops += 1;
                    let number = self.loops;
                    self.open("do");
                    self.block(scope, body, number)?;
                    self.line(format!("continuing{number}:;"));
                    self.block(scope, continuing, number)?;
                    let is_last = break_if.map_or(Ok("false".into()), |condition| scope.value(condition))?;
                    self.close(format!("}} while (!{is_last});"));
                }
                Statement::Break => self.line("break;"),
                Statement::Continue => self.line(format!("goto continuing{innermost};")),
                Statement::Return { value: None } => self.line("return;"),
                Statement::Return { value: Some(value) } => {
                    self.line(format!("return {};", scope.value(*value)?))
                }
                Statement::Store { pointer, value } => {
                    self.line(format!("{} = {};", scope.value(*pointer)?, scope.value(*value)?))
                }
                Statement::Call { function, arguments, result } => {
                    let call = scope.call(*function, arguments)?;
                    self.line(match result {
                        Some(result) => format!("{} = {call};", scope.value(*result)?),
                        None => format!("{call};"),
                    });
                }
                other => return Err(unsupported(other)),
            }
        }
        Ok(())
    }
}
