/** A real OpenID provider on loopback, whose ID tokens a test can spoil. */

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { listen } from "./support.js";

const newKey = () => ({ kid: randomUUID(), ...generateKeyPairSync("rsa", { modulusLength: 2048 }) });
const encoded = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

export async function startProvider(callbackUrl) {
  let provider, key;
  const controls = {
    /** Claims by the name that is typed at the provider. */
    people: {},
    /** Claims that replace those of the next ID tokens, which are then signed again. */
    spoiled: null,
    signsWithUnknownKey: false,
    isDown: false,
  };

  function spoil(token) {
    const [header, payload] = token.split(".");
    const signed = `${header}.${encoded({ ...JSON.parse(Buffer.from(payload, "base64url")), ...controls.spoiled })}`;
    const { privateKey } = controls.signsWithUnknownKey ? newKey() : key;
    return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
  }

  async function interact(request, response) {
    if (request.method === "GET") {
      return response.setHeader("content-type", "text/html").end('<form method="post"><input name="login" aria-label="Login"><button>Continue</button></form>');
    }
    const accountId = new URLSearchParams(await text(request)).get("login");
    if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied", error_description: "The person said no" });
    const grant = new provider.Grant({ accountId, clientId: "ledger" });
    grant.addOIDCScope("openid email profile");
    return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  }

  const server = await listen((request, response) => {
    if (controls.isDown) return request.destroy();
    return request.url.startsWith("/interaction/") ? interact(request, response) : provider.callback()(request, response);
  });

  function rotateKeys() {
    key = newKey();
    provider = new Provider(server.url, {
      clients: [{ client_id: "ledger", client_secret: "a secret & more", redirect_uris: [callbackUrl] }],
      jwks: { keys: [{ ...key.privateKey.export({ format: "jwk" }), kid: key.kid }] },
      cookies: { keys: ["test"] },
      pkce: { required: () => true },
      features: { devInteractions: { enabled: false } },
      claims: { email: ["email", "email_verified"], profile: ["groups"] },
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
      findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...controls.people[sub] }) }),
    });
    provider.use(async (context, next) => {
      await next();
      if (controls.spoiled && context.body?.id_token) context.body.id_token = spoil(context.body.id_token);
    });
  }

  rotateKeys();
  return Object.assign(controls, server, { rotateKeys });
}
