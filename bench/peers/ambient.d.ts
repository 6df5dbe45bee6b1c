// What the peers use of Node.js and of their packages, so that tsc needs neither installed.

type Input = { id: string; n: number; rounds: number; password: string; rows: object[]; concurrency: number; url: string };
type Handler = (input: Input) => Promise<unknown>;
type Server = { listen(port: number, host: string): unknown };

declare const process: { env: Record<string, string | undefined> };

declare module "node:http" {
  interface Incoming {
    url: string;
    statusCode: number;
    on(event: "data" | "end", listener: (chunk: string) => void): void;
  }
  interface Outgoing {
    statusCode: number;
    setHeader(name: string, value: string): void;
    on(event: "error", listener: (error: Error) => void): Outgoing;
    end(body?: string): void;
  }
  class Agent {
    constructor(options: object);
  }
  function request(url: string, options: object, listener: (reply: Incoming) => void): Outgoing;
  function createServer(options: object, listener: (request: Incoming, reply: Outgoing) => void): Server;
}

declare module "node:http2" {
  function createServer(listener: unknown): Server;
}

declare module "node:stream/consumers" {
  function json(stream: object): Promise<Input>;
}

declare module "@restatedev/restate-sdk" {
  interface Context {
    run<T>(name: string, action: () => T | Promise<T>, retry?: object): Promise<T>;
    awakeable(): { id: string; promise: Promise<unknown> };
  }
  type Handlers = Record<string, (context: Context, input: Input) => Promise<unknown>>;
  const RestatePromise: { all(promises: Promise<unknown>[]): Promise<unknown[]> };
  function service(definition: { name: string; handlers: Handlers }): object;
  function createEndpointHandler(options: { services: object[] }): unknown;
}

declare module "@dbos-inc/dbos-sdk" {
  const DBOS: {
    registerWorkflow(workflow: Handler): Handler;
    runStep<T>(step: () => Promise<T>, options: object): Promise<T>;
    setConfig(config: object): void;
    launch(): Promise<void>;
  };
}

declare module "playwright-core" {
  interface Locator {
    fill(text: string): Promise<void>;
    click(): Promise<void>;
    selectOption(option: { label: string }): Promise<unknown>;
    textContent(): Promise<string | null>;
  }
  export interface Page {
    url(): string;
    goto(url: string): Promise<unknown>;
    locator(selector: string): Locator;
  }
  const chromium: {
    launch(options: object): Promise<{ newPage(): Promise<Page>; close(): Promise<void> }>;
  };
}
