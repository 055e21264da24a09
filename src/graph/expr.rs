//! Element-wise expressions.

use super::{ValueId, WeightId};
use std::ops::{Add, Mul, Sub};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Value(ValueId),
    /// A narrower value. Column `c` reads its column `c / each % width`.
    Spread {
        value: ValueId,
        each: u32,
        width: u32,
    },
    /// Runs of `each` numbers from a vector. Column `c` reads the run that column `c / each` of the value names.
    Lookup {
        value: ValueId,
        each: u32,
        table: WeightId,
    },
    /// One number a column, alike for all rows: these vectors, end to end.
    Vector(Vec<WeightId>),
    Constant(f32),
    /// In an epilogue, the first or second product of its projection, or its convolution or norm. Only fusion makes this.
    Product(usize),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Silu,
    /// The tanh approximation.
    Gelu,
    /// With the error function.
    ExactGelu,
    Sigmoid,
    Tanh,
    /// Saturates at [`MAX_EXPONENT`].
    Exp,
    Softplus,
    SquaredRelu,
    /// The root of the magnitude, which counts as at least 10⁻⁶, with the sign.
    SignedRoot,
    /// The natural logarithm of a positive number.
    Log,
    Sqrt,
}

/// Leaves room to add up thousands of exponentials in f32.
pub const MAX_EXPONENT: f32 = 80.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// These two keep a NaN on the left.
    AtMost,
    AtLeast,
}

impl Expr {
    pub fn vector(weight: WeightId) -> Self {
        Self::Vector(vec![weight])
    }

    pub fn then(self, function: Unary) -> Self {
        Self::Unary(function, Box::new(self))
    }

    pub fn at_most(self, limit: f32) -> Self {
        Self::Binary(Binary::AtMost, Box::new(self), Box::new(Self::Constant(limit)))
    }

    pub fn at_least(self, limit: f32) -> Self {
        Self::Binary(Binary::AtLeast, Box::new(self), Box::new(Self::Constant(limit)))
    }

    /// From left to right.
    pub fn leaves(&self) -> Vec<&Expr> {
        match self {
            Self::Unary(_, inner) => inner.leaves(),
            Self::Binary(_, left, right) => [left.leaves(), right.leaves()].concat(),
            leaf => vec![leaf],
        }
    }

    /// The values read, once for each time that they appear.
    pub fn values(&self) -> Vec<ValueId> {
        let value = |leaf: &Expr| match *leaf {
            Self::Value(value) | Self::Spread { value, .. } | Self::Lookup { value, .. } => Some(value),
            _ => None,
        };
        self.leaves().into_iter().filter_map(value).collect()
    }

    pub fn substitute(&self, value: ValueId, with: &Expr) -> Expr {
        self.replace(&value.into(), with)
    }

    pub fn replace(&self, leaf: &Expr, with: &Expr) -> Expr {
        let inside = |inner: &Expr| Box::new(inner.replace(leaf, with));
        match self {
            _ if self == leaf => with.clone(),
            Self::Unary(function, inner) => Self::Unary(*function, inside(inner)),
            Self::Binary(op, left, right) => Self::Binary(*op, inside(left), inside(right)),
            other => other.clone(),
        }
    }

    /// One expression for the columns of `self` followed by those of `other`, if the two differ only in vectors.
    pub fn beside(&self, other: &Expr) -> Option<Expr> {
        match (self, other) {
            (Self::Vector(a), Self::Vector(b)) => Some(Self::Vector([a.as_slice(), b].concat())),
            (Self::Constant(_) | Self::Product(_), _) if self == other => Some(self.clone()),
            (Self::Unary(f, a), Self::Unary(g, b)) if f == g => Some(a.beside(b)?.then(*f)),
            (Self::Binary(f, a, b), Self::Binary(g, c, d)) if f == g => {
                Some(Self::Binary(*f, Box::new(a.beside(c)?), Box::new(b.beside(d)?)))
            }
            _ => None,
        }
    }
}

impl From<ValueId> for Expr {
    fn from(id: ValueId) -> Self {
        Self::Value(id)
    }
}

impl From<f32> for Expr {
    fn from(constant: f32) -> Self {
        Self::Constant(constant)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> $name<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Self::Binary(Binary::$name, Box::new(self), Box::new(other.into()))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul);
