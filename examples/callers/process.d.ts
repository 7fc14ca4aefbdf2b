// The little of Node that check.mjs uses, so that the type check needs no package.
declare const process: { argv: string[]; env: Record<string, string | undefined> };
