// The check that a call under Node failed as it should.

import assert from 'node:assert/strict';
import { WeftError } from 'weft-llm';

export function rejects(promise, code, pattern = /./) {
  return assert.rejects(promise, (error) => {
    assert.ok(error instanceof WeftError, error.stack);
    assert.equal(error.code, code, error.message);
    assert.match(error.message, pattern);
    return true;
  });
}
