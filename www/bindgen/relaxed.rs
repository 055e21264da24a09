//! Takes relaxed SIMD out of a module, for engines that would refuse one which has any of it.

use crate::Result;
use walrus::ir::{BinaryOp, Binop, Instr, InstrSeq, LocalGet, LocalSet, TernOp, TernaryOp, Unreachable, VisitorMut};
use walrus::{LocalId, Module, ValType};

pub fn lower(module: &mut Module) -> Result<()> {
    let mut lowering = Lowering { sum: module.locals.add(ValType::V128), unknown: None };
    for (_, function) in module.funcs.iter_local_mut() {
        walrus::ir::dfs_pre_order_mut(&mut lowering, function, function.entry_block());
    }
    lowering.unknown.map_or(Ok(()), |name| Err(format!("{name} has no plain form").into()))
}

struct Lowering {
    sum: LocalId,
    unknown: Option<String>,
}

impl VisitorMut for Lowering {
    fn start_instr_seq_mut(&mut self, sequence: &mut InstrSeq) {
        for (instruction, place) in std::mem::take(&mut sequence.instrs) {
            sequence.instrs.extend(self.plain(instruction).into_iter().map(|plain| (plain, place)));
        }
    }
}

impl Lowering {
    fn plain(&mut self, instruction: Instr) -> Vec<Instr> {
        let name = match &instruction {
            Instr::TernOp(TernOp { op: TernaryOp::F32x4RelaxedMadd }) => {
                return vec![
                    LocalSet { local: self.sum }.into(),
                    Binop { op: BinaryOp::F32x4Mul }.into(),
                    LocalGet { local: self.sum }.into(),
                    Binop { op: BinaryOp::F32x4Add }.into(),
                ];
            }
            Instr::Binop(Binop { op: BinaryOp::F32x4RelaxedMax }) => {
                return vec![Binop { op: BinaryOp::F32x4PMax }.into()];
            }
            // The engine takes other loops unless it is told that it has this.
            Instr::Binop(Binop { op: BinaryOp::I16x8RelaxedDotI8x16I7x16S }) => return vec![Unreachable {}.into()],
            Instr::TernOp(TernOp { op }) => format!("{op:?}"),
            Instr::Binop(Binop { op }) => format!("{op:?}"),
            Instr::Unop(unary) => format!("{:?}", unary.op),
            _ => String::new(),
        };
        if name.contains("Relaxed") {
            self.unknown = Some(name);
        }
        vec![instruction]
    }
}
