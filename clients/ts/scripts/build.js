// Compiles src twice: to ES modules in dist/esm, and to CommonJS in dist/cjs.
import { execSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
mkdirSync('dist/cjs', { recursive: true });
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
execSync('tsc', { stdio: 'inherit' });
execSync('tsc --module commonjs --moduleResolution bundler --outDir dist/cjs', { stdio: 'inherit' });
