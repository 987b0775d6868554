import { because, hasCode, SluiceError } from './errors.js';

/** Who the client is, and where it works. A broker without users takes any login. */
export interface LoginOptions {
  /** Default "default", or the one that the token is for. */
  namespace?: string;
  user?: string;
  password?: string;
  /**
   * In place of a user and password. A function is asked before each connection is opened, so that a
   * token which has expired is replaced. If it throws, that attempt to connect has failed.
   */
  token?: Token;
}

export type Token = string | (() => string | Promise<string>);

/** No error quotes a value, as it may be a secret. */
export function checkLogin({ namespace = '', user = '', password = '', token = '' }: LoginOptions): void {
  for (const [name, value] of Object.entries({ namespace, user, password })) {
    if (typeof value !== 'string') throw new SluiceError('INVALID', `${name} must be a string`);
  }
  if (typeof token !== 'string' && typeof token !== 'function') {
    throw new SluiceError('INVALID', 'token must be a string, or a function that returns one');
  }
  if (token && password) throw new SluiceError('INVALID', 'give a password or a token, not both');
}

export async function currentToken(token: Token = ''): Promise<string> {
  try {
    const text = typeof token === 'function' ? await token() : token;
    if (typeof text === 'string') return text;
    throw `the function returned ${typeof text}, not a string`;
  } catch (error) {
    throw because('DISCONNECTED', 'cannot get a token', error);
  }
}

/** Node's codes for an alert from the broker, for a certificate that fails its check, and for a port without TLS. */
const rejected = /^ERR_SSL_\w+_ALERT_/;
const distrusted = /CERT|^UNABLE_TO_VERIFY|^EPROTO$|^ERR_SSL_(WRONG_VERSION|PACKET_LENGTH)/;

function causedBy(error: unknown, code: RegExp): boolean {
  return (
    error instanceof Error && (code.test(String((error as { code?: unknown }).code)) || causedBy(error.cause, code))
  );
}

/**
 * Whether a failure to connect would come again with each attempt. A broker that was trusted before
 * may just be having its certificate replaced.
 */
export function hopeless(failure: unknown, connectedBefore: boolean): boolean {
  if (hasCode(failure, 'NOAUTH', 'FORBIDDEN', 'NONAMESPACE', 'BADTOPIC') || causedBy(failure, rejected)) return true;
  return !connectedBefore && (hasCode(failure, 'PROTOCOL') || causedBy(failure, distrusted));
}

/** Puts OpenSSL's commonest complaints into words. */
export function explainTls(error: unknown): unknown {
  const text = error instanceof Error ? error.message : '';
  if (/wrong version number|packet length too long/.test(text)) {
    return new Error('this port does not speak TLS; connect without it, or give the broker a certificate', {
      cause: error,
    });
  }
  if (/alert (certificate|bad certificate|unknown ca)/.test(text)) {
    return new Error('the broker wants a client certificate that it trusts', { cause: error });
  }
  return error;
}
